CREATE TABLE IF NOT EXISTS orders (order_id bigint PRIMARY KEY, customer_id bigint, amount numeric);

INSERT INTO orders SELECT order_id, customer_id, amount FROM sales WHERE true
ON CONFLICT (order_id) DO UPDATE SET customer_id = excluded.customer_id, amount = excluded.amount;

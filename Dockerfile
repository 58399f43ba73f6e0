# docker build -t loadgate .
# docker run --rm -v "$PWD:/project" --user "$(id -u)" loadgate run

FROM rust:1.95-bookworm AS build
WORKDIR /src
COPY Cargo.toml Cargo.lock ./
COPY src src
COPY docs docs
COPY bench bench
COPY tests/it tests/it
RUN cargo build --release --locked

FROM debian:bookworm-slim
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates tzdata \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --system --create-home loadgate \
    && install -d -o loadgate /project
COPY --from=build /src/target/release/loadgate /usr/local/bin/
USER loadgate
WORKDIR /project
ENTRYPOINT ["loadgate"]
CMD ["--help"]

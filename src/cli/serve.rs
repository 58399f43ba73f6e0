//! `serve` and `token`: starts the server, and manages the tokens for access to it.

use clap::Subcommand;
use serde_json::json;

use super::output::{Output, local_time, table};
use crate::Result;
use crate::config::{Principal, Role, Tokens};
use crate::model::wording::count;
use crate::project::Runtime;

#[derive(Subcommand)]
pub enum TokenCommand {
    /// Make a token, and print it this once
    Add {
        /// A sender in loadgate.toml or, with a role, a person or a program
        name: String,
        /// Let it see every feed and load
        #[arg(long, group = "role")]
        viewer: bool,
        /// Let it also upload, run, approve, discard, retry and roll back
        #[arg(long, group = "role")]
        operator: bool,
        /// Let it also edit contracts and sources on the pages
        #[arg(long, group = "role")]
        admin: bool,
    },
    /// Revoke a name's tokens, at once
    Revoke {
        /// Whose tokens
        name: String,
        /// Keep the newest, to finish a change of token
        #[arg(long)]
        keep_newest: bool,
    },
    /// Show who has a token
    List,
}

#[cfg(not(feature = "server"))]
pub fn serve(_: Runtime, _: &Output) -> Result<u8> {
    Err(crate::Error::missing_feature("server"))
}

#[cfg(feature = "server")]
pub fn serve(runtime: Runtime, out: &Output) -> Result<u8> {
    let has_admin = Tokens::of(&runtime.config.state_folder).may_have_admin();
    crate::server::serve(runtime, |listening| {
        if out.json {
            out.document(listening);
        } else {
            out.info(&format!("Serving {}", listening.url));
            if let (Some(sftp), Some(key)) = (&listening.sftp, &listening.host_key) {
                out.info(&format!("SFTP at {sftp}, with the host key {key}"));
            }
            for key in listening.host_keys.iter().skip(1) {
                out.info(&format!(
                    "  or, for older clients, {} {}",
                    key.algorithm, key.fingerprint
                ));
            }
        }
        if listening.is_exposed {
            out.warning(
                "tokens and files will cross the network unencrypted; set `tls_cert` and \
                 `tls_key`, or put a proxy with TLS in front",
            );
        }
        if !has_admin && !out.quiet {
            out.hint(
                "there is no admin yet; `loadgate token add NAME --admin` prints a token to \
                 sign in with",
            );
        }
    })?;
    Ok(0)
}

pub fn token(command: TokenCommand, runtime: &Runtime, out: &Output) -> Result<()> {
    let tokens = Tokens::of(&runtime.config.state_folder);
    let (document, text) = match command {
        TokenCommand::Add {
            name,
            viewer,
            operator,
            admin,
        } => {
            let role = match (viewer, operator, admin) {
                (true, ..) => Role::Viewer,
                (_, true, _) => Role::Operator,
                (.., true) => Role::Admin,
                _ => Role::Sender,
            };
            let token = tokens.add(&name, role)?;
            let is_worker = runtime
                .config
                .processes
                .values()
                .flatten()
                .any(|process| process.spec.remote.as_ref() == Some(&name));
            if role == Role::Sender
                && !is_worker
                && !runtime.config.settings.senders.contains_key(&name)
            {
                out.warning(&format!(
                    "the token gives no access until loadgate.toml has [senders.{name}]"
                ));
            }
            (
                json!({ "name": name, "admin": admin, "role": role, "token": token }),
                token,
            )
        }
        TokenCommand::Revoke { name, keep_newest } => {
            let revoked = tokens.revoke(&name, keep_newest)?;
            (
                json!({ "revoked": revoked }),
                format!("Revoked {}.", count(revoked as u64, "token")),
            )
        }
        TokenCommand::List => {
            let principals: Vec<_> = tokens
                .all()?
                .into_iter()
                .map(|(_, principal)| principal)
                .collect();
            let row = |principal: &Principal| {
                vec![
                    principal.name.clone(),
                    principal.role.name().to_owned(),
                    local_time(Some(principal.created_at), &runtime.config.zone),
                ]
            };
            (
                json!({ "tokens": principals }),
                table(&["name", "kind", "made"], principals.iter().map(row)),
            )
        }
    };
    if out.json {
        out.document(&document)
    } else {
        out.result(&text)
    }
    Ok(())
}

//! Signs in to an SSH server with a key, a password, or both in the order that the server wants.

use std::sync::Arc;

use russh::MethodKind;
use russh::client::{AuthResult, Handle, KeyboardInteractiveAuthResponse as Answer};
use russh::keys::{HashAlg, PrivateKey, PrivateKeyWithHashAlg};

use super::host_key::HostKeyChecker;

type Connection = Handle<HostKeyChecker>;

/// A server that prompts more often than this has refused the password.
const MAX_PROMPTS: usize = 3;

pub struct Credentials {
    pub user: String,
    pub password: Option<String>,
    pub key: Option<Arc<PrivateKey>>,
    /// Whether an RSA key may sign with SHA-1 for a server that names no algorithms.
    pub allows_sha1: bool,
}

impl Credentials {
    pub fn name(&self) -> &'static str {
        match (&self.key, &self.password) {
            (Some(_), Some(_)) => "key and password",
            (Some(_), None) => "key",
            (None, _) => "password",
        }
    }

    /// Returns whether the server accepts the user. After each step the server says which methods
    /// may come next. Each is tried once, so that a wrong password locks no account.
    pub async fn sign_in(&self, connection: &mut Connection) -> Result<bool, russh::Error> {
        let mut untried = Vec::new();
        if self.key.is_some() {
            untried.push(MethodKind::PublicKey);
        }
        if self.password.is_some() {
            untried.extend([MethodKind::Password, MethodKind::KeyboardInteractive]);
        }
        let mut result = connection.authenticate_none(&self.user).await?;
        while let AuthResult::Failure {
            remaining_methods, ..
        } = &result
        {
            let is_allowed = |method: &MethodKind| remaining_methods.contains(method);
            let Some(index) = untried.iter().position(is_allowed) else {
                return Ok(false);
            };
            let password = self.password.as_deref().unwrap_or_default();
            result = match (untried.remove(index), &self.key) {
                (MethodKind::PublicKey, Some(key)) => {
                    self.sign_in_with_key(connection, key).await?
                }
                (MethodKind::Password, _) => {
                    connection
                        .authenticate_password(&self.user, password)
                        .await?
                }
                _ => match self.answer_prompts(connection, password).await? {
                    Some(result) => result,
                    None => return Ok(false),
                },
            };
        }
        Ok(true)
    }

    async fn sign_in_with_key(
        &self,
        connection: &mut Connection,
        key: &Arc<PrivateKey>,
    ) -> Result<AuthResult, russh::Error> {
        let hash = if key.algorithm().is_rsa() {
            let announced = connection.best_supported_rsa_hash().await?;
            // A server that announces no algorithms may be older than RSA with SHA-2.
            announced.unwrap_or((!self.allows_sha1).then_some(HashAlg::Sha256))
        } else {
            None
        };
        let key = PrivateKeyWithHashAlg::new(key.clone(), hash);
        connection.authenticate_publickey(&self.user, key).await
    }

    /// Gives the password at each prompt. Returns `None` if the prompts do not end.
    async fn answer_prompts(
        &self,
        connection: &mut Connection,
        password: &str,
    ) -> Result<Option<AuthResult>, russh::Error> {
        let mut answer = connection
            .authenticate_keyboard_interactive_start(&self.user, None)
            .await?;
        for _ in 0..MAX_PROMPTS {
            let Answer::InfoRequest { prompts, .. } = &answer else {
                break;
            };
            let passwords = vec![password.to_owned(); prompts.len()];
            answer = connection
                .authenticate_keyboard_interactive_respond(passwords)
                .await?;
        }
        Ok(match answer {
            Answer::Success => Some(AuthResult::Success),
            Answer::Failure {
                remaining_methods,
                partial_success,
            } => Some(AuthResult::Failure {
                remaining_methods,
                partial_success,
            }),
            Answer::InfoRequest { .. } => None,
        })
    }
}

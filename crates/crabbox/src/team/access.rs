//! The coordinator that the config names, and the credentials for it.

use crabbox_api::{ORG_HEADER, OWNER_HEADER};
use crabbox_broker::{Client, Credentials, Token};
use crabbox_config::{Config, TOKEN_COMMAND, keys};
use crabbox_providers::Context;
use crabbox_wire::{FailureKind, Result, RunId};

use crate::app::App;

/// The first of these that is set says whose a run is.
pub const OWNER_VARIABLES: [&str; 3] = ["CRABBOX_OWNER", "GIT_AUTHOR_EMAIL", "GIT_COMMITTER_EMAIL"];

pub fn is_set(config: &Config) -> bool {
    config.origin(&keys::BROKER_URL).is_some()
}

/// Where a run's page and its log are.
pub fn links(config: &Config, run: RunId) -> [String; 2] {
    let url = config.get(&keys::BROKER_URL);
    [format!("/runs/{run}"), format!("/v1/runs/{run}/logs")]
        .map(|path| url.as_ref().map_or("-".into(), |url| format!("{url}{path}")))
}

/// None if no coordinator is set. This is on the path of every run, so it only looks at what is in memory.
pub fn credentials(context: Context) -> Result<Option<Credentials>> {
    let variable = |name: &str| {
        let value = context.variables.get(std::ffi::OsStr::new(name)).filter(|value| !value.is_empty());
        value.map(|value| value.to_string_lossy().into_owned())
    };
    let (config, command) = (context.config, variable(TOKEN_COMMAND));
    let Some(url) = config.broker_url(command.is_some())? else { return Ok(None) };
    let token = match command {
        Some(json) => Token::PrintedBy(serde_json::from_str(&json).map_err(|_| {
            FailureKind::Usage
                .because(format!("{TOKEN_COMMAND} must be a JSON list of words"))
                .hint(r#"for example ["pass", "show", "crabbox"]"#)
        })?),
        None => config.get(&keys::BROKER_TOKEN).map_or(Token::Missing, Token::Given),
    };
    let headers = [
        ("cf-access-client-id", config.get(&keys::ACCESS_CLIENT_ID)),
        ("cf-access-client-secret", config.get(&keys::ACCESS_CLIENT_SECRET)),
        ("cf-access-token", config.get(&keys::ACCESS_TOKEN)),
        (OWNER_HEADER, OWNER_VARIABLES.into_iter().find_map(variable)),
        (ORG_HEADER, variable("CRABBOX_ORG")),
    ];
    Ok(Some(Credentials {
        url: url.to_string(),
        token,
        headers: headers.into_iter().filter_map(|(name, value)| Some((name.to_owned(), value?))).collect(),
        here: context.root.into(),
        variables: context.variables.clone().into_iter().collect(),
    }))
}

pub fn required(context: Context) -> Result<Credentials> {
    credentials(context)?.ok_or_else(|| {
        FailureKind::Usage
            .because("no coordinator is set")
            .hint("run `crabbox login --url URL`, or set CRABBOX_COORDINATOR and CRABBOX_COORDINATOR_TOKEN")
    })
}

/// Runs that an ended uploader has left behind are sent too.
pub fn client(app: &App) -> Result<Client> {
    let credentials = required(app.context())?;
    super::uploads::resume(app, &credentials);
    Ok(Client::new(credentials)?)
}

/// With the admin's token, if one is set. The user's own may be an admin's too.
pub fn admin_client(app: &App) -> Result<Client> {
    let own = required(app.context())?;
    let token = app.config.get(&keys::BROKER_ADMIN_TOKEN).map_or(own.token.clone(), Token::Given);
    Ok(Client::new(Credentials { token, ..own })?)
}

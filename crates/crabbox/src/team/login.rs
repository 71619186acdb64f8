//! `login`, `logout`, `whoami` and `config set-broker`.

use std::io::IsTerminal;
use std::process::{Command, Stdio};

use clap::Args;
use crabbox_api::Identity;
use crabbox_broker::{Client, Credentials, Login, Outbox, Token};
use crabbox_config::{BrokerUrl, Config, Layer, TOKEN_COMMAND, keys};
use crabbox_wire::{FailureKind, Result};
use serde_json::{Value, json};

use super::{access, or_dash, report};
use crate::app::App;
use crate::{output, providers};

#[derive(Args)]
pub struct Choice {
    /// The coordinator [default: the one that is set]
    #[arg(long, value_name = "URL")]
    url: Option<String>,
    /// The provider to use where the config names none
    #[arg(long, value_name = "NAME")]
    provider: Option<String>,
    /// Read your token from stdin
    #[arg(long)]
    token_stdin: bool,
}

#[derive(Args)]
#[command(after_help = "\
Examples:
  crabbox login --url https://crabbox.example.com --token-stdin <token.txt
  crabbox login --url https://crabbox.example.com    through GitHub, if the coordinator offers that")]
pub struct LoginArgs {
    #[command(flatten)]
    choice: Choice,
    /// Print the address of the login page, and open no browser
    #[arg(long)]
    no_browser: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(Args)]
#[command(after_help = "Example:\n  crabbox logout")]
pub struct LogoutArgs {
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(Args)]
#[command(after_help = "Example:\n  crabbox whoami --json")]
pub struct WhoamiArgs {
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(Args)]
#[command(after_help = "Example:\n  crabbox config set-broker --url https://crabbox.example.com --provider hetzner")]
pub struct SetBrokerArgs {
    #[command(flatten)]
    choice: Choice,
    /// `registered` makes boxes with your own credentials, and only lists them at the coordinator
    #[arg(long, value_name = "managed|registered")]
    mode: Option<String>,
    /// Read the admin's token from stdin
    #[arg(long, conflicts_with = "token_stdin")]
    admin_token_stdin: bool,
    /// Other sites that GitHub may send your browser back to, separated by commas
    #[arg(long, value_name = "URLS")]
    login_redirect_origins: Option<String>,
}

/// Keys of the section `broker`, and their new values. Null removes one.
type Changes = Vec<(&'static crabbox_config::Spec, Value)>;

pub fn login(mut app: App, args: &LoginArgs) -> Result<()> {
    let mut changes = args.choice.apply(&mut app)?;
    let anonymous = Credentials { token: Token::Missing, ..access::required(app.context())? };
    let token = match args.choice.token_stdin {
        true => read_token()?,
        false => through_github(&app, &Client::new(anonymous.clone())?, args)?,
    };
    let credentials = Credentials { token: Token::Given(token.clone()), ..anonymous };
    let identity: Identity = Client::new(credentials.clone())?.get(&["whoami"], &())?;
    changes.push((&keys::BROKER_TOKEN.spec, token.into()));
    save(&app, changes)?;
    warn_of_variables(&app);
    Outbox::of(&app.around.places.state, &credentials).set_refused(false);
    super::uploads::resume(&app, &credentials);
    describe(&identity, &credentials.url, args.json, "logged in ")
}

pub fn logout(app: App, args: &LogoutArgs) -> Result<()> {
    if app.around.own_config().exists() {
        save(&app, vec![(&keys::BROKER_TOKEN.spec, Value::Null)])?;
    }
    if let Ok(Some(credentials)) = access::credentials(app.context()) {
        Outbox::of(&app.around.places.state, &credentials).retire();
    }
    warn_of_variables(&app);
    let (url, file) = (app.config.get(&keys::BROKER_URL).map(|url| url.to_string()), app.around.own_config().display());
    let line = format!("logged out broker={} config={file}", url.as_deref().unwrap_or("-"));
    report(args.json, &json!({ "loggedOut": true, "broker": url, "config": file.to_string() }), [line])
}

pub fn whoami(app: &App, args: &WhoamiArgs) -> Result<()> {
    let client = access::client(app)?;
    describe(&client.get(&["whoami"], &())?, client.url(), args.json, "")
}

pub fn set_broker(mut app: App, args: &SetBrokerArgs) -> Result<()> {
    let mut changes = args.choice.apply(&mut app)?;
    let url = access::required(app.context())?.url;
    if let Some(mode) = &args.mode {
        app.config.set(&keys::BROKER_MODE, mode, Layer::Flag, "--mode")?;
        changes.push((&keys::BROKER_MODE.spec, mode.trim().to_ascii_lowercase().into()));
    }
    if let Some(origins) = &args.login_redirect_origins {
        app.config.set(&keys::BROKER_LOGIN_ORIGINS, origins, Layer::Flag, "--login-redirect-origins")?;
        let origins = app.config.get(&keys::BROKER_LOGIN_ORIGINS);
        changes.push((&keys::BROKER_LOGIN_ORIGINS.spec, origins.iter().map(BrokerUrl::as_str).collect()));
    }
    let tokens = [(args.choice.token_stdin, &keys::BROKER_TOKEN), (args.admin_token_stdin, &keys::BROKER_ADMIN_TOKEN)];
    if let Some((_, key)) = tokens.into_iter().find(|(is_given, _)| *is_given) {
        changes.push((&key.spec, read_token()?.into()));
    }
    save(&app, changes)?;
    output::say(format_args!("the coordinator is {url}, in {}", app.around.own_config().display()));
    Ok(())
}

impl Choice {
    fn apply(&self, app: &mut App) -> Result<Changes> {
        self.url.iter().try_for_each(|url| app.config.set(&keys::BROKER_URL, url, Layer::Flag, "--url"))?;
        let (url, saved) = (access::required(app.context())?.url, Config::of_file(app.around.own_config())?);
        let mut changes = vec![(&keys::BROKER_URL.spec, Value::from(url.as_str()))];
        if saved.get(&keys::BROKER_URL).is_some_and(|earlier| earlier.as_str() != url) {
            // A token that was saved for one coordinator is never sent to the next.
            changes.extend([&keys::BROKER_TOKEN, &keys::BROKER_ADMIN_TOKEN].map(|key| (&key.spec, Value::Null)));
        }
        if let Some(provider) = &self.provider {
            changes.push((&keys::BROKER_PROVIDER.spec, providers::by_name(provider)?.name().into()));
        }
        Ok(changes)
    }
}

fn through_github(app: &App, client: &Client, args: &LoginArgs) -> Result<String> {
    let provider = args.choice.provider.as_deref().unwrap_or_default();
    let login = Login::start(client, provider, &app.config.get(&keys::BROKER_LOGIN_ORIGINS)).map_err(|error| {
        let is_unavailable = matches!(error.status, Some(404 | 501));
        let failure = crabbox_wire::Failure::from(error);
        let hint = format!("give a token to `crabbox login --url {} --token-stdin`", client.url());
        if is_unavailable { failure.of_kind(FailureKind::Credentials).hint(hint) } else { failure }
    })?;
    output::say(format_args!("to log in, open this in a browser on this machine:\n{}", login.url));
    if !args.no_browser {
        let usual = if cfg!(target_os = "macos") { "open" } else { "xdg-open" };
        let mut browser = Command::new(app.around.variable("BROWSER").unwrap_or(usual.as_ref()));
        // Without one, the user has the address.
        let _ = browser.arg(&login.url).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).spawn();
    }
    Token::read(login.finish()?.token.as_bytes(), "the coordinator")
}

fn read_token() -> Result<String> {
    if !std::io::stdin().is_terminal() {
        return Token::read(std::io::stdin(), "stdin");
    }
    output::say("paste the token, and press Enter:");
    Token::read(std::io::stdin().lines().next().and_then(std::io::Result::ok).unwrap_or_default().as_bytes(), "stdin")
}

fn save(app: &App, changes: Changes) -> Result<()> {
    let approved = app.around.read_config()?.approval.lines();
    crabbox_config::edit(app.around.own_config(), &changes)?;
    // The user's own change must not make an approval lapse.
    let approval = app.around.read_config()?.approval;
    let is_own = app.around.places.only_file.is_some() || approval.lines().iter().all(|line| approved.contains(line));
    if is_own && approval.check().is_err() { approval.grant() } else { Ok(()) }
}

fn warn_of_variables(app: &App) {
    for name in [TOKEN_COMMAND, "CRABBOX_COORDINATOR_TOKEN"].into_iter().filter(|it| app.around.variable(it).is_some())
    {
        output::warn(format_args!("{name} is set, and counts before the config"));
    }
}

fn describe(identity: &Identity, url: &str, is_json: bool, prefix: &str) -> Result<()> {
    let mut facts = json!(identity);
    facts["broker"] = url.into();
    let [user, org, auth] = [&identity.owner, &identity.org, &identity.auth].map(|text| or_dash(text));
    report(is_json, &facts, [format!("{prefix}user={user} org={org} auth={auth} broker={url}")])
}

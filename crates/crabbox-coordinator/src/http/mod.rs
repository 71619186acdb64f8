//! The routes. Each only reads its input, calls the [`Coordinator`](crate::Coordinator), and names the answer.

mod control;
pub mod gate;
pub mod input;
pub mod listener;

use axum::body::Body;
use axum::extract::{Path, Request, State};
use axum::http::{StatusCode, header};
use axum::middleware::{Next, from_fn, from_fn_with_state};
use axum::response::{IntoResponse, Response};
use axum::routing::{delete, get, post, put};
use axum::{Extension, Json, Router};
use crabbox_api::*;
use futures_util::TryStreamExt;
use gate::Address;
use input::{Asked, Sent};

use crate::rules::Caller;
use crate::{App, Refusal, Result, metrics};

type Who = Extension<Caller>;
type Name = Path<String>;

/// A handler. It has the coordinator, the caller and the other inputs, and its answer is sent as JSON.
macro_rules! json {
    (|$app:pat_param, $caller:pat_param $(, $input:pat_param => $type:ty)*| $answer:expr) => {
        async |State($app): State<App>, Extension($caller): Who $(, $input: $type)*| Result::<_>::Ok(Json($answer))
    };
}

pub fn router(app: App) -> Router {
    let admins = admin().route_layer(from_fn(only_admins));
    let private = account().merge(leases()).merge(runs()).merge(pools()).merge(admins);
    let absent = async |request: Request| Refusal::not_found("route", request.uri().path());
    let wrong_method =
        async || Refusal::new(StatusCode::METHOD_NOT_ALLOWED, "method_not_allowed", "the route takes another method");
    private
        .route_layer(from_fn_with_state(app.clone(), gate::admit))
        .merge(crate::pages::routes(&app))
        .route("/v1/health", get(health))
        .route("/v1/auth/github/start", post(no_github_login))
        .route("/v1/auth/github/poll", post(no_github_login))
        .fallback(absent)
        .method_not_allowed_fallback(wrong_method)
        .layer(from_fn_with_state(app.clone(), gate::observe))
        .with_state(app)
}

fn account() -> Router<App> {
    let whoami = json!(|_, caller| {
        let Caller { owner, org, is_admin, auth, token_expires_at } = caller;
        Identity { owner, org, auth: auth.into(), admin: is_admin, token_expires_at, extras: EXTRAS }
    });
    let exposition = async |State(app): State<App>| {
        app.exposition().await.map(|text| ([(header::CONTENT_TYPE, metrics::CONTENT_TYPE)], text))
    };
    Router::new()
        .route("/metrics", get(exposition))
        .route("/v1/whoami", get(whoami))
        .route("/v1/control", get(control::upgrade))
        .route("/v1/usage", get(json!(|app, caller, Asked(query) => Asked<_>| app.usage(&caller, query).await?)))
        .route("/v1/providers/{name}/readiness", get(json!(|app, _, Path(name) => Name| app.readiness(&name).await)))
}

fn leases() -> Router<App> {
    let one = json!(|app, caller, Path(name) => Name| LeaseReply { lease: app.lease(&caller, &name).await? });
    let heartbeat = json!(|app, caller, Path(name) => Name, Sent(sent) => Sent<_>| {
        LeaseReply { lease: app.heartbeat(&caller, &name, sent).await? }
    });
    let cancel = json!(|app, caller, Path(id) => Name, Sent(sent) => Sent<CancelCreate>| {
        app.cancel_create(&caller, &id, &sent.create_attempt_id).await?
    });
    let register = json!(|app, caller, Path(id) => Name, Sent(sent) => Sent<_>| {
        LeaseReply { lease: app.register(caller, id, sent).await? }
    });
    let access = json!(|app, caller, Path(name) => Name, Extension(Address(from)) => Extension<_>, Sent(sent) => Sent<_>| {
        app.access(&caller, &name, sent, from).await?
    });
    let shared = json!(|app, caller, Path(name) => Name| ShareReply { share: app.lease(&caller, &name).await?.share });
    let share = json!(|app, caller, Path(name) => Name, Sent(sent) => Sent<_>| {
        ShareReply { share: app.share(&caller, &name, sent).await? }
    });
    let unshare = json!(|app, caller, Path(name) => Name| {
        ShareReply { share: app.share(&caller, &name, Share::default()).await? }
    });
    Router::new()
        .route("/v1/leases", get(list_leases).post(create))
        .route("/v1/leases/{id}", get(one).put(create))
        .route("/v1/leases/{id}/heartbeat", post(heartbeat))
        .route("/v1/leases/{id}/release", post(release))
        .route("/v1/leases/{id}/cancel-create", post(cancel))
        .route("/v1/leases/{id}/registration", put(register))
        .route("/v1/leases/{id}/access", post(access))
        .route("/v1/leases/{id}/share", get(shared).put(share).delete(unshare))
}

fn runs() -> Router<App> {
    let list = json!(|app, caller, Asked(query) => Asked<_>| RunsReply { runs: app.runs(&caller, query).await? });
    let one = json!(|app, caller, Path(id) => Name| RunReply { run: app.run(&caller, &id).await? });
    let upload = json!(|app, caller, Path(id) => Name, Sent(sent) => Sent<_>| app.upload(caller, &id, sent).await?);
    let events =
        json!(|app, caller, Path(id) => Name, Asked(query) => Asked<_>| app.events(&caller, &id, query).await?);
    let telemetry = json!(|app, caller, Path(id) => Name, Sent(sent) => Sent<TelemetryReport>| {
        RunReply { run: app.add_telemetry(caller, &id, sent.telemetry).await? }
    });
    let finish = json!(|app, caller, Path(id) => Name, Sent(sent) => Sent<_>| {
        RunReply { run: app.finish(caller, &id, sent).await? }
    });
    Router::new()
        .route("/v1/runs", get(list).post(start_run))
        .route("/v1/runs/{id}", get(one))
        .route("/v1/runs/{id}/upload", post(upload))
        .route("/v1/runs/{id}/events", get(events).post(add_event))
        .route("/v1/runs/{id}/telemetry", post(telemetry))
        .route("/v1/runs/{id}/finish", post(finish))
        .route("/v1/runs/{id}/logs", get(log))
}

fn pools() -> Router<App> {
    let all = json!(|app, caller| PoolsReply { pools: app.pooled(caller, None).await?.pool });
    let one = json!(|app, caller, Path(key) => Name| app.pooled(caller, Some(key)).await?);
    let share = json!(|app, caller, Path(key) => Name, Sent(sent) => Sent<PoolSharing>| {
        app.share_pool(caller, key, sent.shared).await?
    });
    let join = json!(|app, caller, Path(key) => Name, Sent(sent) => Sent<_>| app.join_pool(caller, &key, sent).await?);
    let borrow = json!(|app, caller, Path(key) => Name, Sent(sent) => Sent<_>| app.borrow(caller, &key, sent).await?);
    let extend =
        json!(|app, caller, Path(key) => Name, Sent(sent) => Sent<_>| app.extend_loan(caller, &key, sent).await?);
    let end = json!(|app, caller, Path(key) => Name, Sent(sent) => Sent<_>| app.end_loan(caller, &key, sent).await?);
    let fill =
        json!(|app, caller, Path(key) => Name, Sent(sent) => Sent<_>| app.reconcile_pool(caller, &key, sent).await?);
    let count = json!(|app, caller, Path(key) => Name| app.reconcile_pool(caller, &key, Reconcile::default()).await?);
    let unclaim = json!(|app, caller, Path(key) => Name, Sent(sent) => Sent<Claim>| {
        app.release_fill_claim(caller, &key, sent.token).await?
    });
    Router::new()
        .route("/v1/ready-pools", get(all))
        .route("/v1/ready-pools/{key}", put(share).route_layer(from_fn(only_admins)).get(one))
        .route("/v1/ready-pools/{key}/register", post(join))
        .route("/v1/ready-pools/{key}/borrow", post(borrow))
        .route("/v1/ready-pools/{key}/heartbeat", post(extend))
        .route("/v1/ready-pools/{key}/return", post(end))
        .route("/v1/ready-pools/{key}/reconcile", post(fill))
        .route("/v1/ready-pools/{key}/release-fill-claim", post(unclaim))
        .route("/v1/ready-pools/{key}/metrics", get(count))
}

fn admin() -> Router<App> {
    let audit = json!(|app, caller, Asked(query) => Asked<_>| AuditsReply { audits: app.audit(&caller, query).await? });
    let remove = json!(|app, caller, Path(name) => Name| {
        LeaseReply { lease: app.release(&caller, &name, Release { delete: Some(true), ..Release::default() }).await? }
    });
    let tokens =
        json!(|app, _, Asked(query) => Asked<TokenRequest>| TokensReply { tokens: app.tokens(&query.owner).await? });
    let issue = async |State(app): State<App>, Sent(sent): Sent<_>| app.issue_token(sent).await.map(created);
    let revoke =
        json!(|app, _, Path(id) => Name| TokenReply { token: app.revoke_token(id).await?, secret: String::new() });
    Router::new()
        .route("/v1/pool", get(json!(|app, _| MachinesReply { machines: app.machines().await? })))
        .route("/v1/admin/leases", get(list_leases))
        .route("/v1/admin/lease-audit", get(audit))
        .route("/v1/admin/leases/{id}/release", post(release))
        .route("/v1/admin/leases/{id}/delete", post(remove))
        .route("/v1/admin/tokens", get(tokens).post(issue))
        .route("/v1/admin/tokens/{id}", delete(revoke))
}

async fn only_admins(Extension(caller): Who, request: Request, next: Next) -> Result<Response> {
    if caller.is_admin { Ok(next.run(request).await) } else { Err(Refusal::forbidden("this needs the admin's token")) }
}

async fn health(State(app): State<App>, Extension(Address(from)): Extension<Address>) -> Result<Json<Health>> {
    app.charge_visitor(from)?;
    app.store.read(|sql| Ok(sql.integer("SELECT one FROM identity", &[])?)).await?;
    Ok(Json(Health { ok: true, service: "crabbox-coordinator".into(), extras: EXTRAS }))
}

async fn no_github_login(_: axum::body::Bytes) -> Refusal {
    let message =
        "this coordinator has no GitHub login; ask its admin for a token, and use `crabbox login --token-stdin`";
    Refusal::new(StatusCode::NOT_IMPLEMENTED, "github_login_unavailable", message)
}

async fn list_leases(
    State(app): State<App>,
    Extension(caller): Who,
    Asked(query): Asked<LeaseQuery>,
) -> Result<Json<LeasesReply>> {
    Ok(Json(LeasesReply { leases: app.leases(&caller, query).await? }))
}

async fn create(
    State(app): State<App>,
    Extension(caller): Who,
    Extension(Address(from)): Extension<Address>,
    id: Option<Name>,
    Sent(mut request): Sent<LeaseRequest>,
) -> Result<(StatusCode, Json<LeaseReply>)> {
    if let Some(Path(id)) = id {
        if !request.lease_id.is_empty() && request.lease_id != id {
            return Err(Refusal::invalid("leaseID is not the id in the path"));
        }
        request.lease_id = id;
    }
    let (lease, is_new) = app.create(caller, request, from).await?;
    Ok((if is_new { StatusCode::CREATED } else { StatusCode::OK }, Json(LeaseReply { lease })))
}

async fn release(
    State(app): State<App>,
    Extension(caller): Who,
    Path(name): Name,
    Sent(sent): Sent<Release>,
) -> Result<Json<LeaseReply>> {
    Ok(Json(LeaseReply { lease: app.release(&caller, &name, sent).await? }))
}

async fn start_run(State(app): State<App>, Extension(caller): Who, Sent(run): Sent<Run>) -> Result<Response> {
    Ok(created(RunReply { run: app.start_run(&caller, run).await? }))
}

async fn add_event(
    State(app): State<App>,
    Extension(caller): Who,
    Path(id): Name,
    Sent(event): Sent<RunEvent>,
) -> Result<Response> {
    Ok(created(EventReply { event: app.add_event(caller, &id, event).await? }))
}

pub async fn log(State(app): State<App>, Extension(caller): Who, Path(id): Name) -> Result<Response> {
    let pieces = app.log(&caller, &id).await?.map_err(|refusal| refusal.message);
    let as_text = [(header::CONTENT_TYPE, "text/plain; charset=utf-8"), (header::X_CONTENT_TYPE_OPTIONS, "nosniff")];
    Ok((as_text, Body::from_stream(pieces)).into_response())
}

fn created(reply: impl serde::Serialize) -> Response {
    (StatusCode::CREATED, Json(reply)).into_response()
}

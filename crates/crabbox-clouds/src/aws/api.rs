//! Calls to EC2's Query API.

use std::time::SystemTime;

use aws_credential_types::Credentials;
use aws_sigv4::http_request::{SignableBody, SignableRequest, SigningSettings, sign};
use aws_sigv4::sign::v4::SigningParams;
use crabbox_providers::{Context, labels};
use crabbox_wire::Failure;
use ureq::Agent;
use ureq::http::Request;

use super::credentials;
use super::xml::Element;
use crate::http;
use crate::managed::Labels;
use crate::refusal::{Answer, Reason, Refusal, retry};

const VERSION: &str = "2016-11-15";
const FORM: (&str, &str) = ("content-type", "application/x-www-form-urlencoded; charset=utf-8");
const LARGEST_PAGE: u32 = 1000;

#[derive(Clone)]
pub struct Query {
    parameters: Vec<(String, String)>,
    filters: usize,
}

impl Query {
    pub fn new(action: &str) -> Self {
        Self { parameters: Vec::new(), filters: 0 }.with("Action", action).with("Version", VERSION)
    }

    #[must_use]
    pub fn with(mut self, name: impl Into<String>, value: impl ToString) -> Self {
        self.parameters.push((name.into(), value.to_string()));
        self
    }

    #[must_use]
    pub fn filter(mut self, name: &str, value: &str) -> Self {
        self.filters += 1;
        let number = self.filters;
        self.with(format!("Filter.{number}.Name"), name).with(format!("Filter.{number}.Value.1"), value)
    }

    /// Keeps to what is ours, for one lease or for any.
    #[must_use]
    pub fn ours(self, lease: Option<&str>) -> Self {
        labels::ours(lease).fold(self, |query, (name, value)| query.filter(&format!("tag:{name}"), value))
    }

    /// Tags these kinds of resource as they are made, so that none ever lacks them.
    #[must_use]
    pub fn tagging(mut self, kinds: &[&str], labels: &Labels) -> Self {
        for (kind, number) in kinds.iter().zip(1..) {
            self = self.with(format!("TagSpecification.{number}.ResourceType"), kind);
            for ((key, value), index) in labels.iter().zip(1..) {
                let tag = format!("TagSpecification.{number}.Tag.{index}");
                self = self.with(format!("{tag}.Key"), key).with(format!("{tag}.Value"), value);
            }
        }
        self
    }
}

/// One region.
pub struct Ec2<'a> {
    pub context: Context<'a>,
    pub region: String,
    agent: Agent,
    endpoint: String,
    credentials: Credentials,
    is_first: bool,
}

impl<'a> Ec2<'a> {
    /// A client for each region, of which there is at least one.
    pub fn connect(context: Context<'a>, regions: &[String]) -> Result<Vec<Self>, Failure> {
        let (credentials, agent) = (credentials::load(context, &regions[0])?, Agent::from(http::settings().build()));
        let client = |region: &String| Self {
            context,
            region: region.clone(),
            agent: agent.clone(),
            endpoint: match context.variable(&["AWS_ENDPOINT_URL_EC2", "AWS_ENDPOINT_URL"]) {
                Some(url) => format!("{}/", url.trim_end_matches('/')),
                None if region.starts_with("cn-") => format!("https://ec2.{region}.amazonaws.com.cn/"),
                None => format!("https://ec2.{region}.amazonaws.com/"),
            },
            credentials: credentials.clone(),
            is_first: *region == regions[0],
        };
        Ok(regions.iter().map(client).collect())
    }

    pub fn call(&self, query: &Query) -> Answer<Element> {
        self.call_expecting(query, None)
    }

    /// EC2 is eventually consistent: for a while, it may deny what it has just made with the error `unseen`.
    pub fn call_expecting(&self, query: &Query, unseen: Option<&str>) -> Answer<Element> {
        let body = form_urlencoded::Serializer::new(String::new()).extend_pairs(&query.parameters).finish();
        retry(self.context, || match self.send(&body) {
            Err(refusal) if unseen == Some(&refusal.code) => Err(Refusal { reason: Reason::Busy, ..refusal }),
            // A region that is not enabled refuses good credentials, so only the first is believed about those.
            Err(refusal) if refusal.code == "AuthFailure" && !self.is_first => {
                Err(Refusal { reason: Reason::Policy, ..refusal }.hint("enable that region for the account"))
            }
            answer => answer,
        })
    }

    /// The items of `set` on every page. A page may be empty and still have a next one.
    pub fn list(&self, query: Query, set: &str) -> Answer<Vec<Element>> {
        let (first, mut all, mut token) = (query.with("MaxResults", LARGEST_PAGE), Vec::new(), String::new());
        loop {
            let page =
                self.call(&if token.is_empty() { first.clone() } else { first.clone().with("NextToken", &token) })?;
            let next = page.text("nextToken").to_owned();
            all.extend(page.into_items(set));
            if next.is_empty() || next == token {
                return Ok(all);
            }
            token = next;
        }
    }

    fn send(&self, body: &str) -> Answer<Element> {
        let signature = self.signature(body).map_err(|error| {
            Refusal::new(Reason::Other, format!("cannot sign a request for {}: {error}", self.endpoint))
        })?;
        let request = Request::post(&self.endpoint).header(FORM.0, FORM.1);
        let request = signature.into_iter().fold(request, |request, (name, value)| request.header(name, value));
        let reply = http::send(&self.agent, request.body(body))?;
        match Element::parse(reply.body()) {
            Some(answer) if reply.status().is_success() => Ok(answer),
            Some(answer) if !answer.text("Errors/Error/Code").is_empty() => {
                Err(refusal(answer.text("Errors/Error/Code"), answer.text("Errors/Error/Message")))
            }
            _ => Err(http::unexpected("EC2", &reply)),
        }
    }

    /// The headers that sign a request.
    fn signature(&self, body: &str) -> Result<Vec<(String, String)>, Box<dyn std::error::Error>> {
        let identity = self.credentials.clone().into();
        let signer = SigningParams::builder().identity(&identity).region(&self.region).name("ec2");
        let signer = signer.time(SystemTime::now()).settings(SigningSettings::default()).build()?.into();
        let request =
            SignableRequest::new("POST", &self.endpoint, [FORM].into_iter(), SignableBody::Bytes(body.as_bytes()))?;
        Ok(sign(request, &signer)?.output().headers().map(|(name, value)| (name.into(), value.into())).collect())
    }
}

/// By its code and not its status, since a lack of capacity comes as a 500 and must not be waited out.
pub fn refusal(code: &str, message: &str) -> Refusal {
    let code = code.trim_start_matches("Client.").trim_start_matches("Server.");
    let because = |reason| Refusal::by("EC2", reason, code, message);
    match code {
        "AuthFailure"
        | "InvalidClientTokenId"
        | "SignatureDoesNotMatch"
        | "IncompleteSignature"
        | "MissingAuthenticationToken"
        | "ExpiredToken" => because(Reason::Credentials).hint(credentials::HINT),
        "RequestExpired" => because(Reason::Credentials).hint("renew your credentials, and check this machine's clock"),
        "Blocked" => because(Reason::Credentials),
        "RequestLimitExceeded" | "Throttling" | "RequestResourceCountExceeded" | "ConcurrentTagAccess" => {
            because(Reason::Busy)
        }
        "InternalError" | "InternalFailure" | "ServerInternal" | "ServiceUnavailable" | "Unavailable" => {
            because(Reason::Unanswered)
        }
        "UnfulfillableCapacity" | "SpotMaxPriceTooLow" | "SpotInstanceTermination" | "Unsupported" => {
            because(Reason::Capacity)
        }
        _ if code.starts_with("Insufficient") => {
            because(Reason::Capacity).hint("`capacity.regions` names more regions to try")
        }
        _ if code.ends_with("LimitExceeded") || code == "MaxSpotInstanceCountExceeded" => {
            because(Reason::Quota).hint("ask for a higher quota in the Service Quotas console")
        }
        "UnauthorizedOperation" => because(Reason::Policy).hint("docs/clouds.md lists the permissions that are needed"),
        "VPCIdNotSpecified" => because(Reason::Policy).hint("make a default VPC, or set `aws.subnetId`"),
        "OptInRequired" | "PendingVerification" | "AuthFailure.ServiceLinkedRoleCreationNotPermitted" => {
            because(Reason::Policy)
        }
        // These two have no codes of their own: a plan that allows only small types, and a type that a region lacks.
        "InvalidParameterCombination" if message.contains("Free Tier") => because(Reason::Policy),
        "InvalidParameterValue" if message.replace(' ', "").to_ascii_lowercase().contains("instancetype") => {
            because(Reason::Capacity)
        }
        _ => because(Reason::Other),
    }
}

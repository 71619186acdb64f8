//! Amazon EC2. An instance terminates when it powers off, and takes its disks with it. Its key arrives in the user
//! data, so the only other thing that a lease makes is a security group.

mod api;
mod credentials;
mod group;
mod instance;
mod launch;
mod plan;
mod xml;

use std::ffi::OsString;
use std::time::Duration;

use crabbox_config::keys::CAPACITY_STRATEGY;
use crabbox_providers::{Context, Ending, Lease, Pipe, Provider};
use crabbox_wire::Result;

use self::api::Ec2;
use self::group::Group;
use self::instance::Instance;
use self::launch::Launch;
use self::plan::Plan;
use crate::ingress::Ingress;
use crate::moves::Moves;
use crate::refusal::{Answer, Reason, Refusal, wait_for};
use crate::{classes, keys, managed};

/// In a machine's details: the regions that may hold something of the lease's, with commas between.
const REGIONS: &str = "regions";
/// How long a release looks for what an unfinished launch may have made, which EC2 may not list at once.
const SETTLING: Duration = Duration::from_secs(2);
/// This many looks take about 3 s.
const LONG_WAIT: u32 = 6;

pub struct Aws;

impl Provider for Aws {
    fn name(&self) -> &'static str {
        "aws"
    }

    fn flags(&self) -> &'static [&'static str] {
        &["class", "type", "arch", "os", "market", "network", "ssh-port"]
    }

    fn sizes(&self, context: Context) -> Vec<(&'static str, String)> {
        classes::sizes(classes::aws_table(context.config))
    }

    fn check(&self, context: Context) -> Result<String> {
        let regions = Ec2::connect(context, &Plan::new(context.config)?.regions)?;
        let open = in_each(&regions, |ec2| Instance::ours(ec2, None).map(|_| ec2.region.as_str()))?;
        Ok(format!("the credentials work in {}", open.join(", ")))
    }

    fn ending(&self, _: Context) -> Ending {
        Ending::Vanishes
    }

    fn draft(&self, context: Context, id: &str, slug: Option<&str>) -> Result<Lease> {
        let (plan, mut lease) = (Plan::new(context.config)?, managed::draft(context, self.name(), id, slug)?);
        let machine = &mut lease.machine;
        machine.server_type.clone_from(&plan.candidates.types[0]);
        machine.region.clone_from(&plan.regions[0]);
        machine.market = plan.markets[0].into();
        machine.details.insert(REGIONS.into(), plan.regions.join(","));
        Ok(lease)
    }

    fn create(&self, context: Context, lease: &mut Lease) -> Result<()> {
        let (plan, regions) = (Plan::new(context.config)?, Ec2::connect(context, &regions_of(lease))?);
        let earlier = in_each(&regions, |ec2| Ok(Instance::alive(ec2, lease)?.map(|instance| (ec2, instance))))?;
        keys::make(context, lease)?;
        if let Some((ec2, instance)) = earlier.into_iter().flatten().next() {
            Instance::running(ec2, lease, instance.id())?.describe(&ec2.region, lease);
            return Ok(());
        }
        if !plan.barred_regions.is_empty() {
            let (barred, first) = (plan.barred_regions.join(", "), &plan.regions[0]);
            (context.announce)(&format!("not trying {barred}: your image, subnet or security group is in {first}"));
        }
        warn_of_other_strategy(context);
        let (launch, mut moves) = (Launch::new(context, &plan, lease)?, Moves::new(context));
        let launched = regions.iter().find_map(|ec2| {
            let found = launch.in_region(ec2, &mut moves).transpose()?;
            Some(found.map(|instance| instance.describe(&ec2.region, lease)))
        });
        moves.finish(&mut lease.machine);
        Ok(launched.ok_or_else(|| moves.exhausted())??)
    }

    fn pipe(&self, context: Context, lease: &Lease) -> Result<Pipe> {
        managed::pipe(context, lease)
    }

    fn restore(&self, context: Context, lease: &Lease) -> Result<bool> {
        let ec2 = &Ec2::connect(context, std::slice::from_ref(&lease.machine.region))?[0];
        match Instance::ours(ec2, Some(&lease.id))?.iter().find(|instance| instance.id() == lease.machine.id) {
            Some(instance) if instance.is_alive() => {}
            Some(instance) => return Err(managed::gone(lease, &instance.last_words())),
            // It may be new to this one of EC2's replicas.
            None if is_recent(lease) => return Ok(false),
            None => return Err(managed::gone(lease, "EC2 has no instance for it")),
        }
        let Some(group) = Group::ours(ec2, Some(&lease.id))?.pop() else { return Ok(false) };
        Ingress::restore(context, lease, |ingress| group.admit(ec2, ingress))
    }

    fn shell_command(&self, context: Context, lease: &Lease) -> Result<Vec<OsString>> {
        managed::shell_command(context, lease)
    }

    fn release(&self, context: Context, lease: &Lease) -> Result<()> {
        if managed::is_unbegun(context, lease) {
            return Ok(());
        }
        let (id, regions) =
            (managed::plain_word("a lease id", lease.id.as_str())?, Ec2::connect(context, &regions_of(lease))?);
        let mut looks = 0;
        let mut look = |ec2: &Ec2| {
            let cleared = clear(ec2, id)?;
            looks += u32::from(cleared.is_none());
            if cleared.is_none() && looks == LONG_WAIT {
                (context.announce)("the instance is terminating; waiting to delete its security group");
            }
            Ok(cleared)
        };
        let mut empty = |ec2: &Ec2| wait_for(context, "the instance to terminate", || look(ec2));
        // The instance's own region goes first, and is never passed over as closed.
        let own = regions.iter().find(|ec2| ec2.region == lease.machine.region && !lease.machine.id.is_empty());
        own.filter(|_| regions.len() > 1).map(&mut empty).transpose()?;
        if !in_each(&regions, &mut empty)?.contains(&true) && is_recent(lease) {
            context.pause(SETTLING)?;
            in_each(&regions, &mut empty)?;
        }
        keys::forget(context, lease)
    }

    fn inventory(&self, context: Context) -> Result<Vec<Lease>> {
        let regions = plan::regions(context.config)?;
        let mut leases = in_each(&Ec2::connect(context, &regions)?, leases_in)?.concat();
        leases.sort_by_key(|lease| (lease.machine.id.is_empty(), lease.machine.is_stopped));
        for lease in &mut leases {
            lease.machine.details.insert(REGIONS.into(), regions.join(","));
        }
        Ok(managed::distinct(leases))
    }
}

fn warn_of_other_strategy(context: Context) {
    let strategy = context.config.get(&CAPACITY_STRATEGY);
    if !strategy.eq_ignore_ascii_case(CAPACITY_STRATEGY.spec.default[0]) {
        (context.announce)(&format!(
            "capacity.strategy {strategy:?} has no effect: a class's types are tried in order"
        ));
    }
}

fn regions_of(lease: &Lease) -> Vec<String> {
    lease.machine.details.get(REGIONS).unwrap_or(&lease.machine.region).split(',').map(Into::into).collect()
}

/// EC2 may take a few minutes to list what it has made.
fn is_recent(lease: &Lease) -> bool {
    lease.claimed_at.duration_until(jiff::Timestamp::now()).as_mins() < 15
}

/// Passes over the regions that are closed to this account, since they can hold nothing of ours, unless all are.
fn in_each<'a, 'b, T>(regions: &'a [Ec2<'b>], mut call: impl FnMut(&'a Ec2<'b>) -> Answer<T>) -> Answer<Vec<T>> {
    let (mut answers, mut closed) = (Vec::new(), None);
    for ec2 in regions {
        match call(ec2) {
            Ok(answer) => answers.push(answer),
            Err(refusal) if refusal.reason == Reason::Policy => closed = closed.or(Some(refusal)),
            Err(refusal) => return Err(refusal),
        }
    }
    closed.filter(|_| answers.is_empty()).map_or(Ok(answers), Err)
}

/// Ends what a lease has in one region, and says whether it had an instance there. None while its group is in use.
fn clear(ec2: &Ec2, lease: &str) -> Answer<Option<bool>> {
    let instances = Instance::ours(ec2, Some(lease))?;
    let remove = || {
        instances
            .iter()
            .filter(|instance| !instance.is_terminating())
            .try_for_each(|instance| instance.terminate(ec2))?;
        Group::ours(ec2, Some(lease))?.iter().try_fold(true, |all_gone, group| Ok(group.delete(ec2)? && all_gone))
    };
    // Being forbidden to remove what is there must not pass for a closed region.
    let all_gone = remove().map_err(|refusal: Refusal| match refusal.reason {
        Reason::Policy => Refusal { reason: Reason::Credentials, ..refusal },
        _ => refusal,
    })?;
    Ok(all_gone.then_some(!instances.is_empty()))
}

/// A terminated instance counts only while its security group is left.
fn leases_in(ec2: &Ec2) -> Answer<Vec<Lease>> {
    let (instances, groups) = (Instance::ours(ec2, None)?, Group::ours(ec2, None)?);
    let mut leases: Vec<_> =
        groups.iter().filter_map(|group| managed::labelled_lease(Aws.name(), &group.labels)).collect();
    leases.iter_mut().for_each(|lease| lease.machine.region.clone_from(&ec2.region));
    for instance in instances.iter().filter(|instance| instance.late_refusal().is_none()) {
        let Some(mut lease) = managed::labelled_lease(Aws.name(), &instance.0.tags()) else { continue };
        let is_same = |other: &Lease| (&other.id, other.claimed_at) == (&lease.id, lease.claimed_at);
        if !instance.is_terminating() || leases.iter().any(is_same) {
            instance.describe(&ec2.region, &mut lease);
            (lease.machine.status, lease.machine.is_stopped) = (instance.state().into(), !instance.is_alive());
            leases.push(lease);
        }
    }
    Ok(leases)
}

//! What only EC2 does.

use crabbox_testbed::{Call, Mishap, wait_until};

use crate::account::Account;

fn is_spot(call: &Call) -> bool {
    call.get("InstanceMarketOptions.MarketType") == "spot"
}

/// Each launch as its place, market and type.
fn tried(account: &Account) -> Vec<String> {
    let describe = |call: &Call| {
        let zone = call.parameters["Placement.AvailabilityZone"].as_str();
        let market = if is_spot(call) { "spot" } else { "on-demand" };
        format!("{} {market} {}", zone.unwrap_or(&call.region), call.get("InstanceType"))
    };
    account.launches().iter().map(describe).collect()
}

#[test]
fn each_class_has_its_candidates_in_order() {
    let mut account = Account::aws();
    account.set("CRABBOX_CAPACITY_FALLBACK", "none");
    let classes = [
        ("--class standard", "c7a.8xlarge c7i.8xlarge m7a.8xlarge m7i.8xlarge c7a.4xlarge t3.small"),
        ("--class fast", "c7a.16xlarge c7i.16xlarge m7a.16xlarge m7i.16xlarge c7a.12xlarge c7a.8xlarge t3.small"),
        ("--class large --arch arm64", "c7g.16xlarge m7g.16xlarge r7g.16xlarge c7g.12xlarge t4g.small"),
    ];
    for (flags, types) in classes {
        account.cloud.reset();
        account.refuse_launches("InsufficientInstanceCapacity", |_| true);
        account.crabbox(&format!("warmup {flags}")).fails(1, &["candidates were refused", "capacity.regions"]);
        assert_eq!(account.types_tried(), types);
        account.assert_clean(flags);
    }
}

#[test]
fn spot_comes_first_and_then_on_demand_for_what_spot_refused() {
    let account = Account::aws();
    account.cloud.refuse("m7g.large", "Unsupported");
    account.refuse_launches("MaxSpotInstanceCountExceeded", is_spot);
    account.cloud.refuse("c7g.xlarge", "UnauthorizedOperation");
    let lease = account.warmup("--class tiny --arch arm64");
    let expected = [
        "spot m7g.large",
        "spot c7g.xlarge",
        "spot r7g.large",
        "spot t4g.small",
        "on-demand c7g.xlarge",
        "on-demand r7g.large",
    ];
    assert_eq!(tried(&account), expected.map(|candidate| format!("eu-west-1 {candidate}")));
    assert_eq!(account.record(&lease)["machine"]["market"], "on-demand");
    assert_eq!(lease.outcome.stderr.matches("; trying ").count(), 5);
    (lease.outcome)
        .says("c7g.xlarge (on-demand) in eu-west-1 was refused for policy")
        .says("got r7g.large (on-demand) in eu-west-1 instead of m7g.large (spot) in eu-west-1");
}

#[test]
fn regions_and_zones_are_tried_in_order_and_closed_ones_passed_over() {
    let mut account = Account::aws();
    account.set("AWS_REGION", "us-east-1");
    account.set("CRABBOX_CAPACITY_REGIONS", "us-east-1, me-south-1,ap-south-1,US-WEST-2");
    account.set("CRABBOX_CAPACITY_AVAILABILITY_ZONES", "us-east-1b,us-east-1a");
    account.refuse_launches("VcpuLimitExceeded", |call| call.region == "us-east-1");
    account.cloud.intercept(|call| match call.region.as_str() {
        "me-south-1" => Some(Mishap::Refuse("AuthFailure")),
        "ap-south-1" => Some(Mishap::Refuse("UnauthorizedOperation")),
        _ => None,
    });
    let lease = account.warmup("--type c7a.large");
    let expected =
        ["us-east-1b spot", "us-east-1a spot", "us-east-1b on-demand", "us-east-1a on-demand", "us-west-2 spot"];
    assert_eq!(tried(&account), expected.map(|candidate| format!("{candidate} c7a.large")));

    // The lease remembers its regions.
    let elsewhere = account.app.without_env("AWS_REGION").without_env("CRABBOX_CAPACITY_REGIONS");
    let mut once = 0..1;
    let forbidden = Mishap::Refuse("UnauthorizedOperation");
    account.cloud.intercept(move |call| (call.region == "us-west-2" && once.next().is_some()).then_some(forbidden));
    elsewhere.crabbox(&["stop", &lease.id]).fails(3, &["UnauthorizedOperation"]);
    elsewhere.crabbox(&["stop", &lease.id]).succeeds();
    lease.outcome.says("region me-south-1 was refused for policy").says("; trying region us-west-2");
    account.assert_clean("in every region");
}

#[test]
fn a_crash_in_a_later_region_leaves_nothing_after_a_stop() {
    let account = Account::aws();
    account.refuse_launches("InsufficientInstanceCapacity", |call| call.region == "eu-west-1");
    account.cloud.intercept(|call| call.launches().map(|_| Mishap::Hang));
    let client = account
        .app
        .with_env("CRABBOX_CAPACITY_REGIONS", "us-east-2")
        .spawn(&["warmup", "--type", "t3.small", "--slug", "mine"]);
    wait_until("an instance exists", || account.cloud.machines().len() == 1);
    client.kill();

    // At first, EC2 has heard of none of it.
    account.befall("DescribeInstances", 2, Mishap::Stale);
    account.befall("DescribeSecurityGroups", 2, Mishap::Stale);
    account.crabbox("stop mine").succeeds();
    account.assert_clean("in both regions");
}

#[test]
fn a_repeat_that_cannot_see_the_instance_yet_launches_no_other() {
    let account = Account::aws();
    account.befall("RunInstances", 1, Mishap::Hang);
    let client = account.app.spawn(&["warmup", "--lease-id", "cbx_0123456789ab"]);
    wait_until("an instance exists", || account.cloud.machines().len() == 1);
    client.kill();

    account.befall("DescribeInstances", 2, Mishap::Stale);
    account.befall("DescribeSecurityGroups", 1, Mishap::Stale);
    let lease = account.warmup("--lease-id cbx_0123456789ab");
    assert_eq!((account.launches().len(), account.cloud.machines().len()), (2, 1));
    assert_eq!(account.on(&lease, "cat a.txt"), "one\n");
}

#[test]
fn a_launch_removes_the_groups_of_leases_that_are_long_over() {
    let account = Account::aws();
    boto(
        &account,
        "for name, maker, began in [('over', 'crabbox', 1), ('foreign', 'other', 1), ('new', 'crabbox', 4000000000)]:
    tags = dict(crabbox='true', created_by=maker, lease='cbx_0123456789ab', created_at=began)
    tags.update(ttl_secs=9, idle_timeout_secs=9)
    tags = dict(ResourceType='security-group', Tags=[dict(Key=key, Value=str(tags[key])) for key in tags])
    ec2.create_security_group(GroupName=name, Description='x', TagSpecifications=[tags])",
    );
    account.app.run(&[], "true").succeeds();
    assert_eq!(account.cloud.leftovers(), ["group foreign", "group new"]);
}

#[test]
fn what_is_not_visible_yet_is_awaited() {
    let account = Account::aws();
    account.befall("AuthorizeSecurityGroupIngress", 2, Mishap::Refuse("InvalidGroup.NotFound"));
    account.befall("RunInstances", 2, Mishap::Refuse("InvalidGroup.NotFound"));
    account.befall("DescribeInstances", 3, Mishap::Stale);
    account.app.run(&[], "cat a.txt").succeeds().prints("one\n").omits("refused").omits("strategy");
    account.assert_clean("after the run");
}

#[test]
fn an_instance_that_ec2_takes_back_is_a_refusal() {
    let mut account = Account::aws();
    account.befall("RunInstances", 1, Mishap::FailLater("Server.InsufficientInstanceCapacity"));
    account.set("CRABBOX_CAPACITY_STRATEGY", "lowest-price");
    let lease = account.warmup("--market on-demand");
    assert_eq!(tried(&account), ["eu-west-1 on-demand c7a.48xlarge", "eu-west-1 on-demand c7i.48xlarge"]);
    lease.outcome.says("was refused for capacity").says(r#"capacity.strategy "lowest-price" has no effect"#);
}

#[test]
fn any_other_error_stops_and_a_failed_release_keeps_the_lease() {
    let account = Account::aws();
    account.befall("RunInstances", 1, Mishap::Refuse("InvalidBlockDeviceMapping"));
    account.crabbox("warmup").fails(1, &["InvalidBlockDeviceMapping"]);
    assert_eq!(account.launches().len(), 1);

    let lease = account.warmup("");
    account.befall("TerminateInstances", 1, Mishap::Refuse("UnauthorizedOperation"));
    account.crabbox(&format!("stop {}", lease.id)).fails(3, &["UnauthorizedOperation"]);
    account.crabbox(&format!("stop {}", lease.id)).succeeds();
    account.assert_clean("after the second stop");
}

#[test]
fn the_image_is_canonicals_newest_for_the_os_and_the_architecture() {
    let account = Account::aws();
    for (flags, image) in [("", 2), ("--type c7g.large", 5), ("--os ubuntu:24.04 --arch arm64", 7)] {
        account.cloud.reset();
        account.warmup(flags);
        assert_eq!(account.launches()[0].get("ImageId"), format!("ami-{image:017x}"), "{flags}");
    }
    let launch = account.launches().remove(0);
    let expected = [
        ("InstanceInitiatedShutdownBehavior", "terminate"),
        ("MetadataOptions.HttpTokens", "required"),
        ("BlockDeviceMapping.1.DeviceName", "/dev/sda1"),
        ("BlockDeviceMapping.1.Ebs.VolumeSize", "400"),
    ];
    expected.iter().for_each(|(name, value)| assert_eq!(launch.get(name), *value, "{name}"));
}

/// Runs Python with moto's own boto3, as the account's owner.
fn boto(account: &Account, script: &str) -> String {
    account.python(&format!("import boto3\nec2 = boto3.client('ec2', 'eu-west-1')\n{script}"))
}

#[test]
fn the_users_own_network_is_used_and_left_alone() {
    let mut account = Account::aws();
    let made = boto(
        &account,
        "vpc = ec2.create_vpc(CidrBlock='10.0.0.0/16')['Vpc']['VpcId']
group = ec2.create_security_group(GroupName='office', Description='x', VpcId=vpc)['GroupId']
rule = dict(IpProtocol='tcp', FromPort=22, ToPort=22, IpRanges=[dict(CidrIp='127.0.0.0/8')])
ec2.authorize_security_group_ingress(GroupId=group, IpPermissions=[rule])
print(vpc, ec2.create_subnet(VpcId=vpc, CidrBlock='10.0.0.0/24')['Subnet']['SubnetId'], group)",
    );
    let [vpc, subnet, group] = made.split_whitespace().collect::<Vec<_>>()[..] else { panic!("{made}") };
    account.cloud.reset();
    account.set("CRABBOX_AWS_SUBNET_ID", subnet);
    account.set("CRABBOX_AWS_AMI", "ami-00000000000000001");
    account.set("CRABBOX_AWS_ROOT_GB", "50");
    account.set("CRABBOX_CAPACITY_REGIONS", "us-east-1");
    account.app.run(&[], "true").succeeds().says("not trying us-east-1");
    assert_eq!(account.calls("CreateSecurityGroup")[0].get("VpcId"), vpc);
    let names = ["NetworkInterface.1.SubnetId", "ImageId", "BlockDeviceMapping.1.Ebs.VolumeSize"];
    assert_eq!(names.map(|name| account.launches()[0].get(name).to_owned()), [subnet, "ami-00000000000000001", "50"]);

    // This group opens only the fallback port.
    account.cloud.reset();
    account.set("CRABBOX_AWS_SECURITY_GROUP_ID", group);
    account.app.run(&[], "cat a.txt").succeeds().prints("one\n");
    account.crabbox("cleanup").succeeds();
    assert!(account.cloud.calls().iter().all(|call| !call.action.ends_with("Ingress")));
    assert_eq!(account.cloud.leftovers(), ["group office"]);

    account.set("CRABBOX_AWS_INSTANCE_PROFILE", "builder");
    account.crabbox("warmup").fails(1, &["builder"]);
    assert_eq!(account.launches().pop().unwrap().get("IamInstanceProfile.Name"), "builder");
}

#[test]
fn credentials_come_from_the_standard_chain() {
    let account = Account::aws();
    let (home, url) = (account.bed.home(), account.cloud.url());
    home.sh(r#"mkdir .aws
        printf '[work]\naws_access_key_id=%s\naws_secret_access_key=x\n' $AWS_ACCESS_KEY_ID >.aws/credentials
        printf '{"Version": 1, "AccessKeyId": "%s", "SecretAccessKey": "x"}' $AWS_ACCESS_KEY_ID >keys.json
        printf '[profile tool]\ncredential_process=cat %s/keys.json\n' "$PWD" >.aws/config
        printf '[profile broken]\ncredential_process=false\n' >>.aws/config"#);
    let app = account.app.without_env("AWS_ACCESS_KEY_ID").without_env("AWS_SECRET_ACCESS_KEY");
    let role = format!("{url}/credentials");
    for (variable, value) in
        [("AWS_PROFILE", "work"), ("AWS_PROFILE", "tool"), ("AWS_CONTAINER_CREDENTIALS_FULL_URI", &role)]
    {
        account.cloud.reset();
        app.with_env(variable, value).crabbox(&["cleanup"]).succeeds();
        assert!(!account.calls("DescribeSecurityGroups").is_empty(), "{value}");
    }
    assert_eq!(account.calls("DescribeInstances")[0].headers["x-amz-security-token"], "role");
    app.with_env("AWS_PROFILE", "broken").crabbox(&["warmup"]).fails(3, &["cannot load the credentials"]);
}

#[test]
fn botocore_agrees_with_the_signature() {
    let mut account = Account::aws();
    account.set("AWS_SESSION_TOKEN", "session");
    account.crabbox("cleanup").succeeds();
    let call = account.cloud.calls().remove(0);
    account.set("CALL", &serde_json::json!([account.cloud.url(), call.headers, call.body]).to_string());
    let signature = boto(
        &account,
        "import json, os, re
from botocore import auth, awsrequest
url, headers, body = json.loads(os.environ['CALL'])
signed = re.search('SignedHeaders=([^,]*)', headers['authorization'])[1].split(';')
request = awsrequest.AWSRequest('POST', url + '/', {name: headers[name] for name in signed}, body)
request.context['timestamp'] = headers['x-amz-date']
signer = auth.SigV4Auth(boto3.Session().get_credentials(), 'ec2', 'eu-west-1')
print(signer.signature(signer.string_to_sign(request, signer.canonical_request(request)), request))",
    );
    assert_eq!(call.headers["authorization"].rsplit_once("Signature=").unwrap().1, signature.trim());
}

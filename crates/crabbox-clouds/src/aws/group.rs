//! A lease's security group.

use std::collections::BTreeSet;

use crabbox_providers::{Lease, names};

use super::api::{Ec2, Query};
use super::xml::Element;
use crate::ingress::Ingress;
use crate::managed;
use crate::refusal::{Answer, allowing, wait_for};

pub const NOT_FOUND: &str = "InvalidGroup.NotFound";
/// More than a launch adds, and few enough not to delay it.
const MOST_SWEPT: usize = 5;

type Rules = BTreeSet<(u16, String)>;

pub struct Group {
    pub id: String,
    pub labels: managed::Labels,
    rules: Rules,
}

impl Group {
    pub fn ours(ec2: &Ec2, lease: Option<&str>) -> Answer<Vec<Self>> {
        let groups = ec2.list(Query::new("DescribeSecurityGroups").ours(lease), "securityGroupInfo")?;
        Ok(groups.iter().map(Self::read).collect())
    }

    /// Makes it in the subnet's VPC or else the default one. Its name is unique there, so it is never made twice.
    pub fn make(ec2: &Ec2, lease: &Lease, subnet: Option<&str>) -> Answer<Self> {
        let labels = managed::labels(lease, None);
        let mut query = Query::new("CreateSecurityGroup")
            .with("GroupName", names::key(&lease.id))
            .with("GroupDescription", "SSH to one crabbox lease")
            .tagging(&["security-group"], &labels);
        if let Some(subnet) = subnet {
            let subnets = ec2.call(&Query::new("DescribeSubnets").with("SubnetId.1", subnet))?;
            query = query.with("VpcId", subnets.text("subnetSet/item/vpcId"));
        }
        match allowing("InvalidGroup.Duplicate", ec2.call(&query))? {
            Some(made) => Ok(Self { id: made.text("groupId").into(), labels, rules: Rules::new() }),
            None => wait_for(ec2.context, "the lease's security group to appear", || {
                Ok(Self::ours(ec2, Some(&lease.id))?.pop())
            }),
        }
    }

    /// Makes it let in these sources alone, and says whether that changed it.
    pub fn admit(&self, ec2: &Ec2, ingress: &Ingress) -> Answer<bool> {
        let wanted = ingress.rules();
        let changes = [
            ("RevokeSecurityGroupIngress", self.rules.difference(&wanted), "InvalidPermission.NotFound"),
            ("AuthorizeSecurityGroupIngress", wanted.difference(&self.rules), "InvalidPermission.Duplicate"),
        ];
        for (action, rules, done_already) in changes {
            // One at a time, since EC2 refuses a whole batch if one rule of it is done already.
            for (port, source) in rules {
                let query = Query::new(action)
                    .with("GroupId", &self.id)
                    .with("IpPermissions.1.IpProtocol", "tcp")
                    .with("IpPermissions.1.FromPort", port)
                    .with("IpPermissions.1.ToPort", port)
                    .with("IpPermissions.1.IpRanges.1.CidrIp", source);
                allowing(done_already, ec2.call_expecting(&query, Some(NOT_FOUND)))?;
            }
        }
        Ok(wanted != self.rules)
    }

    /// An instance that ends itself leaves its group behind, and a region holds only so many. No lease needs its group
    /// past its time to live, and EC2 keeps one that is in use.
    pub fn sweep(ec2: &Ec2) -> Answer<()> {
        let is_over =
            |group: &&Self| managed::labelled_lease("aws", &group.labels).is_some_and(|lease| lease.is_past_ttl());
        Self::ours(ec2, None)?.iter().filter(is_over).take(MOST_SWEPT).try_for_each(|group| group.delete(ec2).map(drop))
    }

    /// False while an instance still uses it.
    pub fn delete(&self, ec2: &Ec2) -> Answer<bool> {
        let answer = allowing(NOT_FOUND, ec2.call(&Query::new("DeleteSecurityGroup").with("GroupId", &self.id)));
        Ok(allowing("DependencyViolation", answer)?.is_some())
    }

    fn read(group: &Element) -> Self {
        let mut rules = Rules::new();
        for rule in group.items("ipPermissions").iter().filter(|rule| rule.text("ipProtocol") == "tcp") {
            if let (Ok(port), true) = (rule.text("fromPort").parse(), rule.text("fromPort") == rule.text("toPort")) {
                rules.extend(rule.items("ipRanges").iter().map(|range| (port, range.text("cidrIp").to_owned())));
            }
        }
        Self { id: group.text("groupId").into(), labels: group.tags(), rules }
    }
}

import { CLOUD_ACCOUNTS, type CloudComponent, componentsOf } from "../../config/cloud.ts";
import { byKey, type Model, subjectOf, type Text, type Tier } from "../cloud/model.ts";
import { type Block, jsonText, type Resource } from "../cloud/stack.ts";
import { clusterTag, named, type Site, tagsOf } from "./network.ts";

const AUDIENCE = "sts.amazonaws.com";

function allow(actions: string, conditions?: Readonly<Record<string, string | readonly string[]>>): Block {
  const Condition = conditions && { StringEquals: conditions };
  return { Effect: "Allow", Action: actions.trim().split(/\s+/), Resource: "*", Condition };
}

/** Each may look, may make things that have the cluster's tag, and may change only what has it. */
function statementsOf(component: CloudComponent, tag: string): Block[] {
  const [making, ours] = [{ [`aws:RequestTag/${tag}`]: "owned" }, { [`aws:ResourceTag/${tag}`]: "owned" }];
  if (component === "autoscaler") {
    return [
      allow(`autoscaling:DescribeAutoScalingGroups autoscaling:DescribeAutoScalingInstances
        autoscaling:DescribeLaunchConfigurations autoscaling:DescribeScalingActivities autoscaling:DescribeTags
        ec2:DescribeImages ec2:DescribeInstanceTypes ec2:DescribeLaunchTemplateVersions
        ec2:GetInstanceTypesFromInstanceRequirements`),
      allow("autoscaling:SetDesiredCapacity autoscaling:TerminateInstanceInAutoScalingGroup", ours),
    ];
  }
  if (component === "diskDriver") {
    return [
      allow(`ec2:DescribeAvailabilityZones ec2:DescribeInstances ec2:DescribeInstanceTypes ec2:DescribeVolumes
        ec2:DescribeVolumesModifications ec2:DescribeVolumeStatus`),
      allow("ec2:CreateVolume", making),
      allow("ec2:CreateTags", { "ec2:CreateAction": "CreateVolume" }),
      allow("ec2:AttachVolume ec2:DetachVolume ec2:ModifyVolume ec2:DeleteVolume", ours),
    ];
  }
  const balancing = (actions: string): string => actions.replace(/\S+/g, "elasticloadbalancing:$&");
  return [
    allow(`ec2:DescribeAvailabilityZones ec2:DescribeInstances ec2:DescribeRegions ec2:DescribeRouteTables
      ec2:DescribeSecurityGroups ec2:DescribeSubnets ec2:DescribeVpcs elasticloadbalancing:Describe*`),
    // The network, which may be the user's own, is among the resources of this call, and has no tag.
    allow("ec2:CreateSecurityGroup"),
    allow("ec2:CreateTags", { "ec2:CreateAction": "CreateSecurityGroup" }),
    allow("ec2:AuthorizeSecurityGroupIngress ec2:RevokeSecurityGroupIngress ec2:DeleteSecurityGroup", ours),
    allow(balancing("CreateLoadBalancer CreateTargetGroup"), making),
    allow(balancing("AddTags"), {
      "elasticloadbalancing:CreateAction": ["CreateLoadBalancer", "CreateTargetGroup", "CreateListener"],
    }),
    allow(
      balancing(`AddTags ApplySecurityGroupsToLoadBalancer AttachLoadBalancerToSubnets ConfigureHealthCheck
        CreateListener CreateLoadBalancerListeners CreateLoadBalancerPolicy DeleteListener DeleteLoadBalancer
        DeleteLoadBalancerListeners DeleteTargetGroup DeregisterInstancesFromLoadBalancer DeregisterTargets
        DetachLoadBalancerFromSubnets ModifyListener ModifyLoadBalancerAttributes ModifyTargetGroup
        ModifyTargetGroupAttributes RegisterInstancesWithLoadBalancer RegisterTargets
        SetLoadBalancerPoliciesForBackendServer SetLoadBalancerPoliciesOfListener`),
      ours,
    ),
    allow("iam:CreateServiceLinkedRole", { "iam:AWSServiceName": "elasticloadbalancing.amazonaws.com" }),
  ];
}

/** A role for each component, which only its service account can assume. */
export function declareRoles(site: Site): Record<string, Text> {
  const { stack, model } = site;
  const { issuer, prefix, settings } = model;
  if (!issuer) return {};
  const body = { url: issuer, client_id_list: [AUDIENCE], tags: tagsOf(model, prefix) };
  const provider = stack.resource("aws_iam_openid_connect_provider", "cluster", body);
  const claim = (name: string): string => `${issuer.replace("https://", "")}:${name}`;
  return byKey(componentsOf(settings), (component) => {
    const trust = {
      Principal: { Federated: provider.get("arn") },
      Action: "sts:AssumeRoleWithWebIdentity",
      Condition: { StringEquals: { [claim("aud")]: AUDIENCE, [claim("sub")]: subjectOf(component) } },
    };
    const role = declareRole(
      site,
      component,
      CLOUD_ACCOUNTS[component],
      trust,
      statementsOf(component, clusterTag(model)),
    );
    return [component, role.get("arn")];
  });
}

export type Profiles = Readonly<Partial<Record<Tier, Text>>>;

/** Instances may pull the images in `pullFrom`, and control-plane nodes may keep backups. Otherwise they have no role. */
export function declareProfiles(site: Site): Profiles {
  const { stack, model } = site;
  const declare = (label: "puller" | "backups", may: Block[]): Text => {
    const trust = { Principal: { Service: "ec2.amazonaws.com" }, Action: "sts:AssumeRole" };
    const role = declareRole(site, label, label, trust, may).id;
    return stack.resource("aws_iam_instance_profile", label, { ...named(model, `${model.prefix}-${label}`), role }).id;
  };
  const pulling = pullStatements(model.settings.pullFrom ?? []);
  const puller = pulling.length > 0 ? declare("puller", pulling) : undefined;
  const keeper = model.backups && declare("backups", [...pulling, ...backupStatements(model.backups)]);
  return { "control-plane": keeper ?? puller, etcd: puller, worker: puller };
}

function pullStatements(places: readonly string[]): Block[] {
  const Resource = places.flatMap((place) => {
    const [host = "", ...path] = place.split("/");
    const [account, , , region] = host.split(".");
    const arn = [`arn:*:ecr:${region}:${account}:repository`, ...path].join("/");
    return path.length > 0 ? [arn, `${arn}/*`] : [`${arn}/*`];
  });
  const reading = { ...allow("ecr:BatchGetImage ecr:GetDownloadUrlForLayer"), Resource };
  return places.length > 0 ? [allow("ecr:GetAuthorizationToken"), reading] : [];
}

/** Nodes never read a backup, so they may not. */
function backupStatements({ bucket, prefix }: NonNullable<Model["backups"]>): Block[] {
  return [
    { ...allow("s3:ListBucket"), Resource: `arn:*:s3:::${bucket}` },
    { ...allow("s3:PutObject s3:DeleteObject"), Resource: `arn:*:s3:::${bucket}/${prefix}*` },
  ];
}

function declareRole({ stack, model }: Site, label: string, suffix: string, trust: Block, may: Block[]): Resource {
  const name = `${model.prefix}-${suffix}`;
  const policy = (Statement: readonly Block[]): Text => jsonText({ Version: "2012-10-17", Statement });
  const assume_role_policy = policy([{ Effect: "Allow", ...trust }]);
  const role = stack.resource("aws_iam_role", label, { ...named(model, name), assume_role_policy });
  stack.resource("aws_iam_role_policy", label, { name, role: role.id, policy: policy(may) });
  return role;
}

/** The name of two nftables tables, of the families inet and bridge. They exist only while the cluster has a policy. */
export const POLICY_TABLE = "bootkeel-policy";
/** In the agent's state folder: rules that cut every pod off. */
export const CLOSED_RULES_FILE = "policy-closed.nft";

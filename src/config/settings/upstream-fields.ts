import { isJsonObject, type Json } from "../../base/json.ts";
import { goDurationMs } from "./go-duration.ts";

const isText = (value: Json | undefined): value is string => typeof value === "string";
const TEXT = "text, in quotes if it looks like a number";

export const TYPES = {
  boolean: ["true or false, without quotes", (value) => typeof value === "boolean"],
  integer: ["a whole number, without quotes", Number.isInteger],
  number: ["a number, without quotes", (value) => typeof value === "number"],
  string: [TEXT, isText],
  duration: [
    "a length of time in s, m or h, such as 90s",
    (value) => isText(value) && goDurationMs(value) !== undefined,
  ],
  strings: ["a list of text, such as [a, b]", (value) => Array.isArray(value) && value.every(isText)],
  list: ["a list", Array.isArray],
  stringMap: ["a mapping", isJsonObject],
  booleanMap: ["a mapping", isJsonObject],
  mapping: ["a mapping", isJsonObject],
  any: ["anything", () => true],
} satisfies Record<string, readonly [what: string, fits: (value: Json) => boolean]>;

export type FieldType = keyof typeof TYPES;

export interface UpstreamField {
  readonly type: FieldType;
  /** The first minor version that has it, where that is later than the oldest in the release table. */
  readonly since?: string;
}

/** The last minor version whose released types these tables were checked against. Later ones may have more. */
export const FIELDS_KNOWN_THROUGH = "1.36";

/** From names with white space between, each with `@MINOR` after it if it is newer. */
function fields(byType: Partial<Record<FieldType, string>>): ReadonlyMap<string, UpstreamField> {
  const entries = Object.entries(byType).flatMap(([type, names]) =>
    names.split(/\s+/).map((entry): [string, UpstreamField] => {
      const [name = "", since] = entry.split("@");
      return [name, { type: type as FieldType, since }];
    }),
  );
  return new Map(entries);
}

/** KubeletConfiguration, kubelet.config.k8s.io/v1beta1. */
export const KUBELET_FIELDS = fields({
  any: `logging.flushFrequency`,
  boolean: `authentication.anonymous.enabled authentication.webhook.enabled cgroupsPerQOS cpuCFSQuota
    enableContentionProfiling enableControllerAttachDetach enableDebugFlagsHandler enableDebuggingHandlers
    enableProfilingHandler enableServer enableSystemLogHandler enableSystemLogQuery failCgroupV1
    failSwapOn kernelMemcgNotification localStorageCapacityIsolation makeIPTablesUtilChains
    mergeDefaultEvictionSettings@1.33 protectKernelDefaults registerNode rotateCertificates runOnce
    seccompDefault serializeImagePulls serverTLSBootstrap singleProcessOOMKill`,
  booleanMap: `featureGates`,
  duration: `authentication.webhook.cacheTTL authorization.webhook.cacheAuthorizedTTL
    authorization.webhook.cacheUnauthorizedTTL containerLogMonitorInterval cpuCFSQuotaPeriod
    cpuManagerReconcilePeriod crashLoopBackOff.maxContainerRestartPeriod evictionPressureTransitionPeriod
    fileCheckFrequency httpCheckFrequency imageMaximumGCAge imageMinimumGCAge nodeStatusReportFrequency
    nodeStatusUpdateFrequency runtimeRequestTimeout shutdownGracePeriod shutdownGracePeriodCriticalPods
    streamingConnectionIdleTimeout syncFrequency volumeStatsAggPeriod`,
  integer: `containerLogMaxFiles containerLogMaxWorkers eventBurst eventRecordQPS evictionMaxPodGracePeriod
    healthzPort imageGCHighThresholdPercent imageGCLowThresholdPercent iptablesDropBit
    iptablesMasqueradeBit kubeAPIBurst kubeAPIQPS logging.verbosity maxOpenFiles maxParallelImagePulls
    maxPods nodeLeaseDurationSeconds nodeStatusMaxImages oomScoreAdj podPidsLimit podsPerCore port
    readOnlyPort registryBurst registryPullQPS tracing.samplingRatePerMillion
    userNamespaces.idsPerPod@1.33`,
  list: `logging.vmodule registerWithTaints reservedMemory shutdownGracePeriodByPodPriority
    tlsCurvePreferences@1.36`,
  mapping: `logging.options staticPodURLHeader`,
  number: `memoryThrottlingFactor`,
  string: `address apiVersion authentication.x509.clientCAFile authorization.mode cgroupDriver cgroupRoot
    clusterDomain configMapAndSecretChangeDetectionStrategy containerLogMaxSize containerRuntimeEndpoint
    contentType cpuManagerPolicy hairpinMode healthzBindAddress
    imagePullCredentialsVerificationPolicy@1.33 imageServiceEndpoint kind kubeReservedCgroup
    kubeletCgroups logging.format memoryManagerPolicy memoryReservationPolicy@1.36 memorySwap.swapBehavior
    podCIDR podLogsDir providerID reservedSystemCPUs resolvConf showHiddenMetricsForVersion staticPodPath
    staticPodURL systemCgroups systemReservedCgroup tlsCertFile tlsMinVersion tlsPrivateKeyFile
    topologyManagerPolicy topologyManagerScope tracing.endpoint volumePluginDir`,
  stringMap: `cpuManagerPolicyOptions defaultPodSysctls@1.37 evictionHard evictionMinimumReclaim evictionSoft
    evictionSoftGracePeriod kubeReserved qosReserved systemReserved topologyManagerPolicyOptions`,
  strings: `allowedUnsafeSysctls clusterDNS enforceNodeAllocatable preloadedImagesVerificationAllowlist@1.33
    tlsCipherSuites`,
});

/** KubeProxyConfiguration, kubeproxy.config.k8s.io/v1alpha1. */
export const KUBE_PROXY_FIELDS = fields({
  any: `logging.flushFrequency`,
  boolean: `bindAddressHardFail conntrack.tcpBeLiberal enableProfiling iptables.localhostNodePorts
    iptables.masqueradeAll ipvs.strictARP nftables.masqueradeAll windowsRunAsService winkernel.enableDSR
    winkernel.forwardHealthCheckVip`,
  booleanMap: `featureGates`,
  duration: `configSyncPeriod conntrack.tcpCloseWaitTimeout conntrack.tcpEstablishedTimeout
    conntrack.udpStreamTimeout conntrack.udpTimeout iptables.minSyncPeriod iptables.syncPeriod
    ipvs.minSyncPeriod ipvs.syncPeriod ipvs.tcpFinTimeout ipvs.tcpTimeout ipvs.udpTimeout
    nftables.minSyncPeriod nftables.syncPeriod`,
  integer: `clientConnection.burst conntrack.maxPerCore conntrack.min iptables.masqueradeBit logging.verbosity
    nftables.masqueradeBit oomScoreAdj`,
  list: `logging.vmodule`,
  mapping: `logging.options`,
  number: `clientConnection.qps`,
  string: `apiVersion bindAddress clientConnection.acceptContentTypes clientConnection.contentType
    clientConnection.kubeconfig clusterCIDR detectLocal.bridgeInterface detectLocal.interfaceNamePrefix
    detectLocalMode healthzBindAddress hostnameOverride ipvs.scheduler kind logging.format
    metricsBindAddress mode portRange showHiddenMetricsForVersion winkernel.networkName
    winkernel.rootHnsEndpointName winkernel.sourceVip`,
  strings: `ipvs.excludeCIDRs nodePortAddresses`,
});

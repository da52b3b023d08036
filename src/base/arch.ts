/** This computer's processor, as Kubernetes and images name it. */
export const OWN_ARCH = process.arch === "arm64" ? "arm64" : "amd64";

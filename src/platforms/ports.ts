export const SSH_PORT = 22;
export const API_PORT = 6443;

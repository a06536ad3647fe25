// The server's settings that the page needs. The server writes them into the page.

const { maxText, maxName, heartbeatMs } = document.documentElement.dataset;

export const MAX_TEXT = Number(maxText);
export const MAX_NAME = Number(maxName);
export const HEARTBEAT_MS = Number(heartbeatMs);

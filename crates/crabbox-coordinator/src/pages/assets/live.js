// Keeps a page current. The server renders everything: this fetches the page that `data-next` names, after
// `data-pause` milliseconds, takes its `data-live` parts in place of ours, and appends its log to ours.

const RETRY_MS = 3000;
/** A reader who is this near the end of the log, in pixels, is following it. */
const NEAR_END = 40;

/** @param {number} milliseconds */
function pause(milliseconds) {
  return new Promise((resolve) => setTimeout(resolve, milliseconds));
}

function shown() {
  return new Promise((resolve) => document.addEventListener("visibilitychange", resolve, { once: true }));
}

/**
 * @param {string} url
 * @returns {Promise<Document | null>} null if the server cannot answer now
 */
async function load(url) {
  try {
    const response = await fetch(url);
    if (response.status === 401 || response.status === 404) {
      location.reload();
    }
    return response.ok ? new DOMParser().parseFromString(await response.text(), "text/html") : null;
  } catch {
    return null;
  }
}

/** @param {Document} page */
function adopt(page) {
  for (const ours of document.querySelectorAll("[data-live]")) {
    const theirs = page.getElementById(ours.id);
    // What the reader has selected, or reached with the keyboard, is left alone until the last update.
    const selection = getSelection();
    const isSelected = selection?.isCollapsed === false && selection.containsNode(ours, true);
    const isInUse = (isSelected || ours.querySelector(":focus-visible") !== null) && page.body.dataset.next;
    if (theirs && !isInUse && !theirs.isEqualNode(ours)) {
      ours.replaceWith(theirs);
    }
  }
  const log = document.getElementById("log");
  if (log) {
    const isFollowing = log.scrollHeight - log.scrollTop - log.clientHeight < NEAR_END;
    log.append(...(page.getElementById("log")?.childNodes ?? []));
    if (isFollowing) {
      log.scrollTop = log.scrollHeight;
    }
  }
}

async function follow() {
  const offline = document.getElementById("offline");
  document.getElementById("more")?.remove();
  document.getElementById("log")?.scrollTo(0, 1e9);
  let plan = document.body.dataset;
  let isOffline = false;
  while (plan.next) {
    await pause(isOffline ? RETRY_MS : Number(plan.pause));
    if (document.hidden) {
      await shown();
    }
    const page = await load(plan.next);
    isOffline = page === null;
    offline?.toggleAttribute("hidden", !isOffline);
    if (page) {
      adopt(page);
      plan = page.body.dataset;
    }
  }
}

await follow();

// Conveniences for the pages. Every page works without them.
"use strict";

const SEARCH_DELAY_MS = 120;
const REFRESH_EVERY_MS = 2000;
// Each refresh keeps the session alive, so a page that is left open must come to rest.
const REFRESH_UNTIL = Date.now() + 30 * 60 * 1000;

let isLeaving = false;

/**
 * Fetches a page and parses it. If that fails, the browser opens the page, which then says why.
 * @param {string} url
 * @param {AbortSignal} [signal]
 * @returns {Promise<Document | null>}
 */
async function fetchPage(url, signal) {
  try {
    const response = await fetch(url, { signal, redirect: "error" });
    if (response.ok) {
      return new DOMParser().parseFromString(await response.text(), "text/html");
    }
  } catch {
    // Someone who is leaving this page, or has typed on, no longer wants the answer.
    if (signal?.aborted || isLeaving) {
      return null;
    }
  }
  location.assign(url);
  return null;
}

/**
 * Shows the controls that need this script, and puts times into the browser's zone.
 * @param {ParentNode} root
 */
function prepare(root) {
  for (const control of root.querySelectorAll("[data-reveal], [data-select-all]")) {
    control.closest("[hidden]")?.removeAttribute("hidden");
  }
  // The clipboard exists only over TLS and on localhost.
  for (const button of root.querySelectorAll("[data-copy]")) {
    button.toggleAttribute("hidden", !navigator.clipboard);
  }
  for (const time of root.querySelectorAll("time")) {
    time.textContent = new Date(time.dateTime).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });
  }
}

/**
 * Puts an element of another page in the place of one on this page.
 * @param {Element} old
 * @param {Element} fetched
 */
function replace(old, fetched) {
  prepare(fetched);
  old.replaceWith(fetched);
}

/**
 * Shows the results of a search while it is typed.
 * @param {HTMLFormElement} form
 */
function searchWhileTyping(form) {
  let timer = 0;
  let latest = new AbortController();
  const search = async () => {
    latest.abort();
    latest = new AbortController();
    const url = new URL(form.action);
    for (const input of form.querySelectorAll("input")) {
      url.searchParams.set(input.name, input.value);
    }
    const results = (await fetchPage(url.href, latest.signal))?.getElementById("results");
    const old = document.getElementById("results");
    const announcement = document.querySelector("[data-announce]");
    if (results && old && announcement) {
      replace(old, results);
      announcement.textContent = results.querySelector("[data-summary]")?.textContent ?? "";
      history.replaceState(null, "", url);
    }
  };
  form.addEventListener("input", () => {
    clearTimeout(timer);
    timer = setTimeout(search, SEARCH_DELAY_MS);
  });
}

/** Keeps the page's live card up to date, for as long as the server marks it as live. */
async function keepLive() {
  const card = document.querySelector("[data-live]");
  if (!card || Date.now() > REFRESH_UNTIL) {
    return;
  }
  await new Promise((resolve) => setTimeout(resolve, REFRESH_EVERY_MS));
  // Someone who is using the card by keyboard must not lose their place.
  if (!document.hidden && !card.contains(document.activeElement)) {
    const position = [...document.querySelectorAll(".card")].indexOf(card);
    const fetched = (await fetchPage(location.href))?.querySelectorAll(".card")[position];
    if (fetched) {
      replace(card, fetched);
    }
  }
  keepLive();
}

/**
 * Replaces a link with the facts on the page that it leads to.
 * @param {HTMLAnchorElement} link
 */
async function loadFacts(link) {
  const facts = (await fetchPage(link.href))?.querySelector(".facts");
  if (facts && link.parentElement) {
    replace(link.parentElement, facts);
  }
}

/** @param {MouseEvent} event */
async function onClick(event) {
  if (!(event.target instanceof Element)) {
    return;
  }
  const copy = event.target.closest("[data-copy]");
  if (copy) {
    await navigator.clipboard.writeText(copy.previousElementSibling?.textContent ?? "");
    copy.textContent = "Copied";
  }
  const reveal = event.target.closest("[data-reveal]");
  const password = reveal?.previousElementSibling;
  if (reveal && password instanceof HTMLInputElement) {
    const wasHidden = password.type === "password";
    password.type = wasHidden ? "text" : "password";
    reveal.setAttribute("aria-pressed", String(wasHidden));
  }
  const all = event.target.closest("[data-select-all]");
  if (all instanceof HTMLInputElement) {
    for (const box of document.querySelectorAll(".pick input")) {
      /** @type {HTMLInputElement} */ (box).checked = all.checked;
    }
  }
}

prepare(document);
// To reload a page that shows a new secret would send its form again, and so replace that secret.
const done = document.querySelector(".secret ~ a.primary, .secret ~ .row a.primary");
if (done instanceof HTMLAnchorElement) {
  history.replaceState(null, "", done.href);
}
document.addEventListener("click", onClick);
addEventListener("beforeunload", () => {
  isLeaving = true;
});
addEventListener("pageshow", () => {
  isLeaving = false;
});
for (const form of document.querySelectorAll("form[data-search]")) {
  searchWhileTyping(/** @type {HTMLFormElement} */ (form));
}
for (const link of document.querySelectorAll("a[data-load]")) {
  loadFacts(/** @type {HTMLAnchorElement} */ (link));
}
keepLive();

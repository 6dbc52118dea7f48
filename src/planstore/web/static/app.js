// Keeps a page up to date, and sends its forms, without disturbing whoever reads or types.
"use strict";

// In milliseconds.
const PAUSE = 1000, PAUSE_IF_HIDDEN = 15000, SLOW = 4000, PATIENCE = 40000, TIME_TO_NOTICE = 700;
const byId = (id) => document.getElementById(id);
const all = (selector, node = document) => [...(node.querySelectorAll?.(selector) ?? [])];
const parse = async (response) => new DOMParser().parseFromString(await response.text(), "text/html");
let nextRefresh, lastRequest = 0, endOfNews;
// The mouse's last position, and a button that an update has put there.
let pointer = [-1, -1], intruder;

async function refresh() {
  clearTimeout(nextRefresh);
  const request = ++lastRequest, began = performance.now();
  const slow = setTimeout(() => tell("connection", "Loading. The server is slow to answer, so wait a moment."), SLOW);
  let trouble = "";
  try {
    const headers = { "If-None-Match": byId("page").dataset.version };
    const response = await fetch(location.href, { headers, signal: AbortSignal.timeout(PATIENCE) });
    const next = response.status === 304 ? null : await parse(response);
    if (request !== lastRequest) return;
    if (response.ok && next.getElementById("page")) update(next);
    else if (next) trouble = problemIn(next, response).querySelector("p").textContent;
  } catch {
    if (request !== lastRequest) return;
    trouble = "The connection is lost. If the server has ended, start it again and open its new link.";
  } finally {
    clearTimeout(slow);
  }
  tell("connection", trouble && `This page is out of date, and keeps trying. ${trouble}`);
  // A page that is slow to draw is asked for less often, so that it cannot keep the store busy.
  const rest = Math.min(4 * (performance.now() - began), PAUSE_IF_HIDDEN);
  nextRefresh = setTimeout(refresh, Math.max(rest, document.hidden ? PAUSE_IF_HIDDEN : PAUSE));
}

function update(next) {
  const topOf = (button) => button.getBoundingClientRect().top;
  const tops = new Map(all("#page button").map((button) => [button, topOf(button)]));
  const log = byId("log"), nextLog = next.getElementById("log");
  const isSameLog = log && nextLog?.dataset.attempt === log.dataset.attempt;
  const followsLog = !isSameLog || log.scrollHeight - log.scrollTop - log.clientHeight < 30;
  // A long log shows only its end, whose lines would slide away under a reader who has scrolled up.
  if (!followsLog && !nextLog.textContent.startsWith(log.textContent)) {
    nextLog.textContent = log.textContent;
    log.addEventListener("scroll", () => (byId("page").dataset.version = ""), { once: true });
  }
  document.title = next.title;
  morph(byId("page"), next.getElementById("page"));
  if (followsLog) showEndOfLog();
  // A click that was aimed at one button must not land on another that has just taken its place.
  for (const button of all("#page button")) {
    const hasMoved = button.closest(".cards") && Math.abs(tops.get(button) - topOf(button)) > 8;
    if (tops.has(button) && !hasMoved) continue;
    if (document.elementFromPoint(...pointer) === button) intruder = button;
    button.ariaDisabled = "true";
    setTimeout(() => (button.ariaDisabled = null), TIME_TO_NOTICE);
  }
}

// Make a node like its new version. Nodes that stay keep their focus, scrolling and selection.
function morph(node, next) {
  if (node.nodeType !== Node.ELEMENT_NODE) {
    if (next.data.startsWith(node.data)) node.appendData(next.data.slice(node.length));
    else node.data = next.data;
    return;
  }
  // Hidden fields stay too: a form sends what it first showed, until its user has read of a change.
  if (node.matches("textarea, input")) return;
  for (const name of new Set([...node.getAttributeNames(), ...next.getAttributeNames()])) {
    const value = next.getAttribute(name);
    if (["open", "aria-disabled", "aria-busy"].includes(name)) continue;
    if (value === null) node.removeAttribute(name);
    else if (value !== node.getAttribute(name)) node.setAttribute(name, value);
  }
  morphChildren(node, next);
}

function morphChildren(node, next) {
  const keyOf = (child) => `${child.nodeName} ${child.id} ${child.nodeName === "BUTTON" && child.value}`;
  const unmatched = Map.groupBy(node.childNodes, keyOf);
  const wanted = [...next.childNodes].map((child) => {
    const old = unmatched.get(keyOf(child))?.shift();
    if (old) morph(old, child);
    return old ?? child;
  });
  const kept = new Set([...unmatched.values()].flat().filter(removeUnlessTypedIn));
  let place = node.firstChild;
  for (const child of wanted) {
    while (kept.has(place)) place = place.nextSibling;
    // A node that is moved loses the focus, so the others move around that one.
    if (child === place || child.contains(document.activeElement)) place = child.nextSibling;
    else node.insertBefore(child, place);
  }
}

// Returns whether the node stays.
function removeUnlessTypedIn(node) {
  const typedIn = all("textarea", node).filter((field) => field.value);
  for (const field of typedIn) field.form.classList.add("gone");
  for (const part of [node, ...all("li", node)]) {
    if (!typedIn.some((field) => part.contains(field))) part.remove();
  }
  return typedIn.length > 0;
}

async function send(event) {
  const { target: form, submitter: button } = event;
  if (form.method !== "post") return;
  event.preventDefault();
  if (button.ariaDisabled || form.ariaBusy) return;
  if (button === intruder) {
    intruder = null;
    return announce("The page has moved under the pointer. If this is the right one, press it again.");
  }
  const body = new URLSearchParams(new FormData(form, button));
  const signal = AbortSignal.timeout(PATIENCE), done = button.dataset.done;
  form.ariaBusy = "true";
  tell("refusal", "");
  announce("Sending…", PATIENCE);
  let problem;
  try {
    const options = { method: "POST", headers: { Prefer: "return=minimal" }, redirect: "manual" };
    const response = await fetch(form.action, { ...options, body, signal });
    // Our own answer is a 204. A redirect is from a host's login, and has changed nothing.
    if (response.status !== 204) problem = problemIn(await parse(response), response);
  } catch {
    problem = paragraph("No answer came. See whether the page shows the change before you try again.");
  }
  form.ariaBusy = null;
  announce(problem ? "" : done);
  if (problem) {
    const { shown } = problem.dataset, close = document.createElement("button");
    close.textContent = shown ? "I have read the change" : "Close";
    close.onclick = () => {
      if (shown) form.elements.shown.value = shown;
      tell("refusal", "");
      button.focus();
    };
    tell("refusal", problem, close);
    if (shown) byId("refusal").focus();
  } else if (form.elements.shown) form.remove();
  else form.reset();
  byId("page").dataset.version = "";
  refresh();
}

function problemIn(page, response) {
  const words = `The server's answer (${response.status}) is no page of planstore's. Load this page again.`;
  return page.getElementById("problem") ?? paragraph(words);
}

function paragraph(words) {
  const box = document.createElement("div");
  box.append(Object.assign(document.createElement("p"), { textContent: words }));
  return box;
}

function announce(words, time = SLOW) {
  clearTimeout(endOfNews);
  tell("news", words);
  endOfNews = setTimeout(() => tell("news", ""), time);
}

function tell(id, content, ...more) {
  if (byId(id).textContent !== content) byId(id).replaceChildren(content, ...more);
  byId(id).hidden = !content;
}

function showEndOfLog() {
  byId("log")?.scrollTo(0, byId("log").scrollHeight);
}

document.addEventListener("submit", send);
document.addEventListener("pointermove", ({ pointerType, clientX, clientY, target }) => {
  if (pointerType === "mouse") pointer = [clientX, clientY];
  if (target !== intruder) intruder = null;
});
document.addEventListener("visibilitychange", () => document.hidden || refresh());
document.addEventListener("keydown", ({ key, ctrlKey, metaKey, target }) => {
  if (key === "Enter" && (ctrlKey || metaKey)) target.form?.querySelector("button.main")?.click();
  if (key === "Escape") tell("refusal", "");
});
showEndOfLog();
// On a narrow screen, a graph opens at the work in hand.
const current = all(".box.here")[0] ?? all(".box:not(.done, .skipped)")[0];
current?.closest(".graph").scrollBy(Math.max(current.getBoundingClientRect().right + 80 - innerWidth, 0), 0);
nextRefresh = setTimeout(refresh, PAUSE);

// Live updates and small comforts. Every page and form works without them.
"use strict";

const byId = (id) => document.getElementById(id);
const all = (selector, within = document) => [...within.querySelectorAll(selector)];
const FIELDS = "textarea:not([readonly]), input:not([type=hidden])";

// A field reports its line ends as \n, whatever the text had.
const isChanged = (field) => field.value !== field.defaultValue.replace(/\r\n?/g, "\n");
const isTypedIn = (region) => all(FIELDS, region).some((field) => isChanged(field) || field === document.activeElement);

const served = new Map(all("[data-live]").map((region) => [region.id, region.innerHTML]));
let latest = null;
let isLeaving = false;

function showLocalTimes() {
  for (const time of all("time")) {
    time.textContent = new Date(time.dateTime).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });
  }
}

// A draft that someone may be about to approve, or is editing, never changes until they ask.
function holdsDraft() {
  const shown = byId("draft")?.dataset.round;
  const isInUse = byId("approve") || (byId("editor") && isTypedIn(byId("editor")));
  return Boolean(shown && isInUse && shown !== latest.getElementById("draft").dataset.round);
}

function replace(region, fresh) {
  const [focused, opened] = [document.activeElement?.id, all("details[open]", region).map((each) => each.id)];
  const scrolled = all(".scrolls, .wide", region).map((each) => [each.scrollLeft, each.scrollTop]);
  served.set(region.id, fresh.innerHTML);
  region.replaceChildren(...fresh.cloneNode(true).childNodes);
  Object.assign(region.dataset, fresh.dataset);
  for (const id of opened) byId(id)?.setAttribute("open", "");
  all(".scrolls, .wide", region).forEach((each, index) => each.scrollTo(...(scrolled[index] ?? [0, 0])));
  if (focused && document.activeElement.id !== focused) byId(focused)?.focus({ preventScroll: true });
}

function showLatest({ evenTheDraft = false } = {}) {
  const held = !evenTheDraft && holdsDraft();
  for (const region of all("[data-live]")) {
    const fresh = latest.getElementById(region.id);
    const mustStay = isTypedIn(region) || (held && "ofDraft" in region.dataset);
    if (!mustStay && fresh.innerHTML !== served.get(region.id)) replace(region, fresh);
  }
  byId("newer")?.toggleAttribute("hidden", !held);
  document.title = latest.title;
  showLocalTimes();
}

async function poll() {
  const url = new URL(location);
  const version = (latest ?? document).getElementById("heading")?.dataset.version;
  if (version) url.searchParams.set("since", version);
  const response = await fetch(url, { signal: AbortSignal.timeout(30000) });
  if (response.status === 401) byId("offline").textContent = "This link no longer works. Ask for a new link.";
  if (!response.ok) throw new Error(response.statusText);
  if (response.status === 204) return;
  latest = new DOMParser().parseFromString(await response.text(), "text/html");
  showLatest();
}

async function followForEver() {
  for (;;) {
    await new Promise((wake) => setTimeout(wake, byId("heading") ? 1000 : 5000));
    if (!document.hidden) byId("offline").hidden = await poll().then(() => true, () => false);
  }
}

function signMessages(sender) {
  byId("signature").hidden = false;
  sender.value = localStorage.getItem("sender") ?? "";
  sender.addEventListener("input", () => localStorage.setItem("sender", sender.value));
  document.addEventListener("formdata", ({ target, formData }) => {
    if (target.method === "post") formData.set("sender", sender.value.trim());
  });
}

function guardUnsentText() {
  const unsent = () => all("form textarea").filter(isChanged);
  document.addEventListener("submit", (event) => {
    const losesText = unsent().some((field) => field.form !== event.target);
    isLeaving = !losesText || confirm("You have typed something else that is not sent. Go on, and lose it?");
    if (!isLeaving) event.preventDefault();
  });
  addEventListener("beforeunload", (event) => {
    if (!isLeaving && unsent().length) event.preventDefault();
  });
  addEventListener("pageshow", () => (isLeaving = false));
}

document.addEventListener("keydown", ({ key, ctrlKey, metaKey, target }) => {
  if (key === "Enter" && (ctrlKey || metaKey)) target.form?.requestSubmit();
});
byId("show-newer")?.addEventListener("click", () => showLatest({ evenTheDraft: true }));
showLocalTimes();
guardUnsentText();
if (served.size) followForEver();
if (byId("sender")) signMessages(byId("sender"));

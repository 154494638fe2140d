// Draws the view that the fragment names, and moves between views by keyboard.

const search = document.getElementById("search");
const keys = document.getElementById("keys");
const cassettes = new Map(report.cassettes.map((cassette) => [cassette.name, cassette]));

const WAITING = "This .new recording has no old cassette. `agent-replay accept` makes it one.";
const UNFINISHED = "The run that made this .new recording did not pass, so calls may be missing.";

// The fragment that is on screen, and its view.
let drawn = {};
// The position in the last overview or list of hits, so that the way back finds it as it was left.
let list = history.state?.list;

// A cassette's link holds the list that it was opened from.
const listOf = ({ cassette, view, call, ...rest }) => rest;

function namesIn(at) {
  const pattern = phrase(at.q);
  const rows = pattern ? cassettesWith(pattern) : sorted(testRows(at), at, "tests");
  return rows.map((row) => row.name);
}

function neighbours(at) {
  const listed = namesIn(at);
  const names = listed.includes(at.cassette) ? listed : namesIn({});
  const index = names.indexOf(at.cassette);
  const to = (name) => name && link({ cassette: name, ...listOf(at) });
  return [to(names[index - 1]), to(names[index + 1])];
}

function cassetteView(cassette, at) {
  const view = cassette.new && ["new", "compare"].includes(at.view) ? at.view : "";
  const recording = view ? cassette.new : cassette;
  const step = (text, href) => href && el("a.button", { id: text, href }, text);
  const tab = (name, text) => {
    const href = link({ ...at, view: name, call: "" });
    return el(
      "a.button",
      { id: `view-${name}`, href, "aria-current": name === view ? "page" : null },
      text,
    );
  };
  const when = recording.recorded && `, recorded ${recording.recorded}`;
  const [previous, next] = neighbours(at);
  return [
    el(
      "div.bar",
      {},
      el("div", {}, el("a", { href: link(listOf(at)) }, phrase(at.q) ? "← Hits" : "← Overview")),
      step("Previous", previous),
      step("Next", next),
    ),
    el("h1", {}, cassette.name),
    el(
      "div.bar.close",
      {},
      el(
        "div.quiet",
        {},
        recording.source,
        when,
        " ",
        badges(cassette).map((each) => [each, " "]),
      ),
      cassette.new && [tab("", "Old"), tab("new", "New"), tab("compare", "Old beside new")],
    ),
    cassette.waiting && notice(WAITING),
    (view || cassette.waiting) && !recording.finished && notice(UNFINISHED),
    recording.warnings.map(notice),
    el("dl.figures.card", {}, figures(totals(recording.calls), view && totals(cassette.calls))),
    view === "compare" ? comparison(cassette, at) : conversation(recording, at),
  ];
}

function content(at) {
  if (cassettes.has(at.cassette)) return cassetteView(cassettes.get(at.cassette), at);
  if (at.cassette)
    return [notice(`This report has no cassette named ${at.cassette}.`), overview({})];
  return phrase(at.q) ? results(at.q) : overview(at);
}

function draw(saved = history.state?.position) {
  const at = place();
  const view = link({ ...at, call: "" });
  const before = drawn;
  drawn = {};
  if (document.activeElement !== search) search.value = at.q ?? "";
  if (before.isCassette && list?.view === view) saved ??= list;
  if (view !== before.view) replaceView(at, before, saved);
  const card = document.getElementById(`call-${at.call}`);
  if (saved) returnTo(saved);
  else if (card) {
    visit(card);
    card.querySelector("mark")?.scrollIntoView({ block: "nearest" });
  }
  drawn = { hash: location.hash, view, isCassette: Boolean(at.cassette) };
  remember();
}

function replaceView(at, before, saved) {
  const [focused, top] = [document.activeElement, scrollY];
  showAfresh(content(at), saved?.clicked);

  // Sorting or filtering leaves the focus on the control that did it, and the list where it was.
  const again = focused.id && !focused.matches(".call") && document.getElementById(focused.id);
  if (before.view) (again || main).focus({ preventScroll: true });
  scrollTo(0, !at.cassette && again && main.contains(again) ? top : 0);

  const title = main.querySelector("h1").textContent;
  document.title = `${title} · agent-replay`;
  document.getElementById("status").textContent = title;
}

function remember() {
  if (location.hash !== drawn.hash) return;
  if (!drawn.isCassette) list = { view: drawn.view, ...position() };
  history.replaceState({ position: position(), list }, "");
}

function visit(stop) {
  stop.focus({ preventScroll: true });
  stop.scrollIntoView({ block: stop.matches(".call") ? "start" : "nearest" });
}

function move(step) {
  const stops = all(".stop, .more:not([hidden])");
  const here = document.activeElement.closest(".stop, .more");
  const inSight = () => stops.find((stop) => stop.getBoundingClientRect().bottom > 60);
  const next = here ? stops[stops.indexOf(here) + step] : inSight();
  if (next) visit(next);
}

function go(href) {
  if (href) location.hash = href;
}

function switchTheme() {
  const { dataset } = document.documentElement;
  const isDark = dataset.theme
    ? dataset.theme === "dark"
    : matchMedia("(prefers-color-scheme: dark)").matches;
  dataset.theme = isDark ? "light" : "dark";
}

const SHORTCUTS = new Map(
  Object.entries({
    "/": () => (search.focus(), search.select()),
    "?": () => keys.showModal(),
    j: () => move(1),
    k: () => move(-1),
    n: () => go(document.getElementById("Next")?.hash),
    p: () => go(document.getElementById("Previous")?.hash),
    c: (at) =>
      cassettes.get(at.cassette)?.new &&
      go(link({ ...at, call: "", view: at.view === "compare" ? "" : "compare" })),
    t: switchTheme,
    Escape: (at) => go(at.cassette ? link(listOf(at)) : "#"),
  }),
);

// A search is one step in the browser's history, however many letters it took.
let typing;
function runSearch() {
  clearTimeout(typing);
  const at = place();
  location[at.q && !at.cassette ? "replace" : "assign"](link({ q: search.value }));
  draw();
}

function searchKey(event) {
  if (event.key === "Escape") search.value = "";
  else if (event.key !== "Enter" && event.key !== "ArrowDown") return;
  event.preventDefault();
  runSearch();
  main.focus({ preventScroll: true });
  if (search.value) move(1);
}

addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing || keys.open) return;
  if (event.target === search) return searchKey(event);
  if (!SHORTCUTS.has(event.key)) return;
  event.preventDefault();
  remember();
  SHORTCUTS.get(event.key)(place());
});
search.addEventListener("input", () => {
  clearTimeout(typing);
  typing = setTimeout(runSearch, 120);
});
main.addEventListener(
  "focusin",
  ({ target }) => target.closest(".call") && markMoment(target.closest(".call")),
);
// A link to the place that the fragment already names causes no `hashchange`.
main.addEventListener(
  "click",
  ({ target }) => target.closest("a")?.hash === location.hash && draw(null),
);
document.getElementById("theme").addEventListener("click", switchTheme);
document.getElementById("show-keys").addEventListener("click", () => keys.showModal());
addEventListener("hashchange", () => location.hash === drawn.hash || draw());
addEventListener("click", ({ isTrusted }) => isTrusted && remember(), { capture: true });
addEventListener("beforeunload", remember);
// Browsers limit how often a page may write to the history.
let scrolling;
addEventListener("scroll", () => {
  clearTimeout(scrolling);
  scrolling = setTimeout(remember, 100);
});
history.scrollRestoration = "manual";
draw();

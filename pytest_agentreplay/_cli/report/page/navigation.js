// Draws the view that the fragment names, and moves between views by keyboard.

const main = document.querySelector("main");
const search = document.getElementById("search");
const keys = document.getElementById("keys");
const cassettes = new Map(report.cassettes.map((cassette) => [cassette.name, cassette]));

let drawn = null;
// The last overview or list of hits, kept whole so that going back finds it as it was left.
let list = { view: "#" };

function neighbour(at, step) {
  const next = report.cassettes[report.cassettes.indexOf(cassettes.get(at.cassette)) + step];
  return next && link({ cassette: next.name, q: at.q });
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
  return [
    el(
      "div.bar",
      {},
      el("div", {}, el("a", { href: list.view }, list.isSearch ? "← Hits" : "← Overview")),
      step("Previous", neighbour(at, -1)),
      step("Next", neighbour(at, 1)),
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

function draw() {
  const at = place();
  const view = link({ ...at, call: "" });
  if (document.activeElement !== search) search.value = at.q ?? "";
  if (view !== drawn) replaceView(at, view);
  const card = document.getElementById(`call-${at.call}`);
  if (card) {
    visit(card);
    card.querySelector("mark")?.scrollIntoView({ block: "nearest" });
  }
}

function replaceView(at, view) {
  const [focused, top] = [document.activeElement, scrollY];
  if (drawn === list.view) list = { ...list, nodes: [...main.childNodes], focused, top };
  const isReturn = view === list.view && list.nodes;
  fill(main, isReturn ? list.nodes : content(at));

  // Sorting or filtering leaves the focus on the control that did it.
  const again = focused.id && document.getElementById(focused.id);
  if (again) again.focus({ preventScroll: true });
  else if (drawn)
    (isReturn && list.focused.isConnected ? list.focused : main).focus({ preventScroll: true });
  scrollTo(0, again && main.contains(again) ? top : isReturn ? list.top : 0);

  if (!at.cassette && !isReturn) list = { view, isSearch: Boolean(phrase(at.q)) };
  drawn = view;
  const title = main.querySelector("h1").textContent;
  document.title = `${title} · agent-replay`;
  document.getElementById("status").textContent = title;
}

function visit(stop) {
  stop.focus({ preventScroll: true });
  stop.scrollIntoView({ block: stop.matches(".call") ? "start" : "nearest" });
}

function move(step) {
  const stops = [...main.querySelectorAll(".stop, .more:not([hidden])")];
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
    n: (at) => at.cassette && go(neighbour(at, 1)),
    p: (at) => at.cassette && go(neighbour(at, -1)),
    c: (at) =>
      cassettes.get(at.cassette)?.new &&
      go(link({ ...at, call: "", view: at.view === "compare" ? "" : "compare" })),
    t: switchTheme,
    Escape: (at) => go(at.cassette ? list.view : "#"),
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
  ({ target }) => target.closest("a")?.hash === location.hash && draw(),
);
document.getElementById("theme").addEventListener("click", switchTheme);
document.getElementById("show-keys").addEventListener("click", () => keys.showModal());
addEventListener("hashchange", draw);
history.scrollRestoration = "manual";
draw();

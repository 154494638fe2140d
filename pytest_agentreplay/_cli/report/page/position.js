// Where the reader is in a view. The browser's history keeps it, so it outlasts a reload.

const main = document.querySelector("main");
const all = (selector) => [...main.querySelectorAll(selector)];
const FOLDS = "summary, .more, .text button";

// The folds that were clicked, in order. Each changes the height of the page.
let clicked = [];
main.addEventListener(
  "click",
  ({ target }) => target.closest(FOLDS) && clicked.push(all(FOLDS).indexOf(target.closest(FOLDS))),
  { capture: true },
);

function position() {
  return { top: scrollY, clicked, stop: all(".stop").indexOf(document.activeElement) };
}

function showAfresh(nodes, folds = []) {
  fill(main, nodes);
  clicked = [];
  for (const index of folds) all(FOLDS)[index]?.click();
}

function returnTo({ top, stop }) {
  all(".stop")[stop]?.focus({ preventScroll: true });
  scrollTo(0, top);
}

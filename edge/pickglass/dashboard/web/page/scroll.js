// Back, forward and reload return to where the page was scrolled. The browser's own attempt comes before the content.

// How long a view may take to grow tall enough, and how long scrolling must rest before it is noted. In milliseconds.
const PATIENCE = 5000;
const REST = 100;

let wanted = null, deadline, resting, heightBefore;

function note() {
  clearTimeout(resting);
  if (wanted == null) history.replaceState({ ...history.state, scrollY }, "");
}

history.scrollRestoration = "manual";
addEventListener("scroll", () => {
  clearTimeout(resting);
  resting = setTimeout(note, REST);
});
addEventListener("click", note, { capture: true });
addEventListener("beforeunload", note);
for (const type of ["wheel", "touchmove", "keydown", "pointerdown"]) addEventListener(type, () => (wanted = null), { passive: true });

// Call it when the address has changed.
export function expectScroll() {
  clearTimeout(resting);
  [wanted, deadline] = [history.state?.scrollY ?? 0, performance.now() + PATIENCE];
}

// Call it after each drawing.
export function restoreScroll() {
  if (wanted == null) return;
  scrollTo(0, wanted);
  // The page's font, when it comes, moves everything once more.
  const height = document.documentElement.scrollHeight;
  const isSettled = !wanted || (document.fonts.status === "loaded" && height === heightBefore);
  if ((isSettled && Math.abs(scrollY - wanted) < 1) || performance.now() > deadline) wanted = null;
  heightBefore = height;
}

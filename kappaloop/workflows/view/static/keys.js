// Every page works without this. It adds the keys, and opens a run at its marked step.

const isFresh = performance.getEntriesByType("navigation")[0]?.type === "navigate";
if (isFresh && !location.hash && !document.querySelector("[role=status]")) {
  for (const step of document.querySelectorAll(".opening")) {
    const side = step.closest(".side");
    if (side) side.scrollTop = step.offsetTop - 8;
    else step.scrollIntoView();
  }
}

document.addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || event.target.closest("input, select, textarea")) return;
  const link = [...document.querySelectorAll("a[data-key]")].find((each) => each.dataset.key === event.key);
  const move = { j: 1, k: -1 }[event.key];
  if (link) link.click();
  else if (move) {
    const rows = [...document.querySelectorAll("a.to-run")];
    rows[Math.max(0, rows.indexOf(document.activeElement) + move)]?.focus();
  }
});

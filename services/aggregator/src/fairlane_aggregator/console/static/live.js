// Asks the server for this page again and again, and swaps it in.
const PAUSE_MS = 1500;
let shown = document.querySelector("main").innerHTML;

function swap(fresh) {
  const main = document.querySelector("main");
  const selection = getSelection();
  // Someone is copying a traceback.
  const isSelecting = !selection.isCollapsed && main.contains(selection.anchorNode);
  if (fresh.innerHTML === shown || isSelecting) return;
  shown = fresh.innerHTML;
  for (const details of fresh.querySelectorAll("details")) {
    details.open = document.getElementById(details.id)?.open ?? details.open;
  }
  const focused = main.contains(document.activeElement) && document.activeElement.href;
  main.replaceWith(fresh);
  [...fresh.querySelectorAll("a")].find((link) => link.href === focused)?.focus({ preventScroll: true });
}

async function refresh() {
  if (!document.hidden) {
    let fresh = null;
    try {
      const address = location.origin + location.pathname + location.search;
      const answer = await fetch(address, { signal: AbortSignal.timeout(10_000) });
      fresh = new DOMParser().parseFromString(await answer.text(), "text/html").querySelector("main");
    } catch {
      // The header says so.
    }
    document.getElementById("stale").hidden = Boolean(fresh);
    if (fresh) swap(fresh);
  }
  setTimeout(refresh, PAUSE_MS);
}

setTimeout(refresh, PAUSE_MS);

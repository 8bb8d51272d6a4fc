// Tables

// A table that is larger than its box says which way to scroll.
function showScrollHint(box) {
  const hints = [
    box.scrollHeight > box.clientHeight + 1 && "Scroll the table down for more rows ↓",
    box.scrollWidth > box.clientWidth + 1 && "Scroll sideways for more columns →",
  ].filter(Boolean);
  Object.assign(box.previousElementSibling, { textContent: hints.join(" "), hidden: !hints.length });
}

const tableBoxes = new ResizeObserver((entries) => entries.forEach(({ target }) => showScrollHint(target)));
for (const box of document.querySelectorAll(".hint + .scroll")) tableBoxes.observe(box);

// On a phone, a long table that is open from the start shows only its ends, with a button between them. A
// run's newest checkpoint is the last row, so it stays in sight. A table that the reader unfolds is whole.
const ROWS_AT_EACH_END = 3;
for (const body of document.querySelectorAll("details[open] > .tall tbody")) {
  const middleRows = [...body.rows].slice(ROWS_AT_EACH_END, -ROWS_AT_EACH_END);
  const button = element("button", `Show the ${middleRows.length} rows in between`);
  const gap = element("tr.gap", element("td", button));
  middleRows[0].before(gap);
  for (const row of middleRows) row.classList.add("middle");
  button.addEventListener("click", () => {
    gap.remove();
    for (const row of middleRows) row.classList.remove("middle");
    Object.assign(middleRows[0], { tabIndex: -1 }).focus();
  });
}

// Figures

for (const image of document.images) {
  image.addEventListener("click", () => image.classList.toggle("zoomed"));
  image.addEventListener("keydown", (event) => event.key === "Enter" && image.click());
}

// Links within the page

// Scrolls to the place that the address names, and moves the keyboard's focus there. The browser cannot find
// that place if the address also holds menus, as #questions?show=wrong does.
function goToPlace() {
  const place = byId(address().place);
  if (!place) return;
  place.scrollIntoView();
  Object.assign(place, { tabIndex: -1 }).focus({ preventScroll: true });
  place.addEventListener("blur", () => place.removeAttribute("tabindex"), { once: true }); // or a click in it would focus it
}

addEventListener("hashchange", goToPlace);
if (isNewVisit()) goToPlace();
// A link to the present address changes nothing, so `hashchange` alone would miss its second click.
addEventListener("click", (event) => {
  const link = event.target.closest("a[href^='#']");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  const { menus } = address();
  const keepsMenus = menus.size && !link.hash.includes("?");
  location.hash = keepsMenus ? `${link.hash}?${menus}` : link.hash;
  goToPlace();
});

// A table that is wider than its box says so, and a figure zooms.
const hints = new ResizeObserver((boxes) => {
  for (const { target } of boxes) target.previousElementSibling.hidden = target.scrollWidth <= target.clientWidth + 1;
});
for (const box of document.querySelectorAll(".hint + .scroll")) hints.observe(box);

for (const image of document.images) {
  image.onclick = () => image.classList.toggle("zoomed");
  image.onkeydown = (event) => event.key === "Enter" && image.click();
}

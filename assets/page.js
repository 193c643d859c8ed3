// What Streamlit has no setting for. This runs again whenever the sidebar is drawn anew, and must act only once.
if (!window.datablamePage) {
  window.datablamePage = true;

  // Where a drag selects a box, Streamlit tells Plotly to ignore clicks. Our charts want both.
  document.addEventListener(
    "pointerdown",
    (event) => {
      const layout = event.target.closest?.(".js-plotly-plot")?._fullLayout;
      if (layout?.dragmode === "select") layout.clickmode = "event+select";
    },
    true,
  );

  // A menu keeps the focus after a choice, and would take the review's keys for a search.
  const AFTER_CLOSING_MILLISECONDS = 100;
  const leaveMenu = ({ type, key, target }) => {
    const isChoice = type === "click" ? target.closest?.("[role=option]") : key === "Enter";
    if (!isChoice || !document.querySelector(".deck")) return;
    const blur = () => document.activeElement?.closest("[data-testid=stSelectbox]") && document.activeElement.blur();
    setTimeout(blur, AFTER_CLOSING_MILLISECONDS);
  };
  for (const type of ["click", "keyup"]) document.addEventListener(type, leaveMenu, true);

  // What a click has opened, such as a check or a row, is kept in view until the page is whole, or the reader moves.
  const GROWING_MILLISECONDS = 1500;
  let shown;
  const growth = new ResizeObserver(() => shown.scrollIntoView({ block: "nearest" }));
  const stopOnceWhole = (target) => {
    if (target !== shown) return;
    if (!document.querySelector("[data-test-script-state=running]")) growth.disconnect();
    else setTimeout(stopOnceWhole, GROWING_MILLISECONDS, target);
  };
  const follow = (target) => {
    shown = target;
    growth.disconnect();
    growth.observe(target);
    growth.observe(target.closest("[data-testid=stMainBlockContainer]"));
    setTimeout(stopOnceWhole, GROWING_MILLISECONDS, target);
  };
  // They are told apart by their keys, since Streamlit gives an old element to new content.
  const keyOf = (element) => element.className.match(/st-key-reveal-\S+/)[0];
  let known = [];
  new MutationObserver(() => {
    const opened = [...document.querySelectorAll("[class*=st-key-reveal-]")];
    opened.filter((element) => !known.includes(keyOf(element))).forEach(follow);
    known = opened.map(keyOf);
  }).observe(document.body, { subtree: true, childList: true, attributeFilter: ["class"] });
  for (const type of ["wheel", "pointerdown", "keydown"]) addEventListener(type, () => growth.disconnect(), true);
}

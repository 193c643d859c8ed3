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

  // A check's progress or answer appears under its button, and is brought into view for as long as it is growing.
  const GROWING_MILLISECONDS = 1500;
  document.addEventListener("animationstart", ({ animationName, target }) => {
    if (animationName !== "check-appears") return;
    const growth = new ResizeObserver(() => target.scrollIntoView({ block: "nearest" }));
    growth.observe(target);
    setTimeout(() => growth.disconnect(), GROWING_MILLISECONDS);
  });
}

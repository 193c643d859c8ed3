// Where a drag selects a box, Streamlit tells Plotly to ignore clicks. Our charts want both.
if (!window.chartsAnswerClicks) {
  window.chartsAnswerClicks = true;
  document.addEventListener(
    "pointerdown",
    (event) => {
      const layout = event.target.closest?.(".js-plotly-plot")?._fullLayout;
      if (layout?.dragmode === "select") layout.clickmode = "event+select";
    },
    true,
  );
}

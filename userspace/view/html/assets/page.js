// Initialises the page: the theme, each figure's chart, and the tooltips outside the charts.
'use strict';

const kCharts = {
  ecdf: ecdfChart,
  percentiles: percentileChart,
  heat: heatChart,
  argument: argumentChart,
  ratios: ratioChart,
};

function startTheme() {
  const button = document.querySelector('header').appendChild(html('button', {}));
  const choose = (isDark) => {
    document.documentElement.classList.toggle('dark', isDark);
    button.textContent = isDark ? 'Light' : 'Dark';
  };
  const preference = matchMedia('(prefers-color-scheme: dark)');
  choose(preference.matches);
  preference.addEventListener('change', () => choose(preference.matches));
  button.addEventListener('click', () => choose(button.textContent === 'Dark'));
}

function startChart(holder) {
  const legend = html('div', {class: 'legend'});
  const canvas = html('div', {});
  holder.replaceChildren(legend, canvas);
  let width = 0;
  const redraw = () => {
    width = canvas.clientWidth;
    const {root} = draw(width);
    root.setAttribute('aria-label', holder.parentElement.querySelector('h2').textContent);
    canvas.replaceChildren(root);
  };
  const draw = kCharts[holder.dataset.kind](JSON.parse(holder.dataset.chart), legend, redraw);
  redraw();
  // Redraw in the next frame, because a ResizeObserver callback must not change sizes itself.
  new ResizeObserver(() => {
    if (canvas.clientWidth !== width) requestAnimationFrame(redraw);
  }).observe(canvas);
}

// A zoomed frame fills its caller's width, and so does each of its callers.
function zoomTo(flame, label) {
  for (const frame of flame.querySelectorAll('.zoomed')) frame.classList.remove('zoomed');
  for (let frame = label.parentElement; flame.contains(frame);
       frame = frame.parentElement.parentElement) {
    frame.classList.add('zoomed');
  }
}

startTheme();
for (const flame of document.querySelectorAll('.flame')) {
  flame.addEventListener('click', ({target}) => target.matches('button') && zoomTo(flame, target));
}
document.body.append(tooltip);
document.querySelectorAll('[data-chart]').forEach(startChart);
for (const node of document.querySelectorAll('[data-tip]')) {
  node.addEventListener('pointermove', (event) => showTooltip(event, [node.dataset.tip]));
  node.addEventListener('pointerleave', hideTooltip);
}

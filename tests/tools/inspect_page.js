// Appended to a page by tests/lib/browser.sh. It uses the page as a reader would, and leaves what
// it found, as JSON in base64, in an attribute of the body.
'use strict';

addEventListener('load', () => {
  const all = (selector, root = document) => [...root.querySelectorAll(selector)];
  const faults = [];

  const hover = (node, across, down) => {
    const {left, top, width, height} = node.getBoundingClientRect();
    const at = {clientX: left + across * width, clientY: top + down * height};
    node.dispatchEvent(new PointerEvent('pointermove', at));
    const tip = document.querySelector('[role=tooltip]');
    const text = tip.hidden ? '' : tip.innerText;
    if (!text || /NaN|undefined|null|Infinity/.test(text)) faults.push(`a tooltip says '${text}'`);
    node.dispatchEvent(new PointerEvent('pointerleave'));
    if (!tip.hidden) faults.push('a tooltip stays');
    return text;
  };

  const checkDrawing = (chart) => {
    const drawing = chart.querySelector('svg[role=img]');
    const frame = drawing.getBoundingClientRect();
    const shapes = all('.line, .band, .dot, .cell, .mark', drawing);
    if (shapes.length === 0) faults.push(`${chart.dataset.kind} is empty`);
    for (const node of [...shapes, ...all('text', drawing)]) {
      const {left, right, top, bottom} = node.getBoundingClientRect();
      if (left < frame.left || right > frame.right || top < frame.top ||
          bottom > frame.bottom + 1) {
        faults.push(`${chart.dataset.kind} draws outside itself: ${node.outerHTML.slice(0, 200)}`);
      }
    }
    if (/NaN|Infinity/.test(drawing.innerHTML)) faults.push(`${chart.dataset.kind} holds a NaN`);
    return [0, 0.5, 1].flatMap((across) => [0, 0.5, 1].map((down) => hover(drawing, across, down)));
  };

  const inspectChart = (chart) => {
    const count = (selector) => all(`svg[role=img] ${selector}`, chart).length;
    const found = {
      kind: chart.dataset.kind,
      data: JSON.parse(chart.dataset.chart),
      tips: checkDrawing(chart),
      bands: count('.band'),
      dots: count('.dot'),
      lines: [count('.line')],
    };
    for (const button of all('.legend button', chart)) {
      button.click();
      checkDrawing(chart);
      found.lines.push(count('.line'));
    }
    for (const option of all('option', chart)) {
      option.selected = true;
      option.parentElement.dispatchEvent(new Event('change'));
      checkDrawing(chart);
    }
    return found;
  };

  const lightness = () => Number(getComputedStyle(document.body).backgroundColor.match(/\d+/)[0]);
  const backgrounds = [lightness()];
  document.querySelector('header button').click();
  backgrounds.push(lightness());

  for (const details of all('details')) details.open = true;
  const charts = all('[data-chart]').map(inspectChart);
  if (document.documentElement.scrollWidth > innerWidth) faults.push('it scrolls sideways');
  if (all('script').length !== 2) faults.push('it has a script that is not its own');
  for (const node of all('[src], [href]:not([href^="#"]), link, iframe, object, [onerror]')) {
    faults.push(`it refers to something else: ${node.outerHTML.slice(0, 200)}`);
  }
  // The share of a flame graph's width that its last frame has after a click on it.
  const zoomedFrames = all('.flame:has(button)').map((flame) => {
    const label = all('button', flame).at(-1);
    label.click();
    return label.offsetWidth / flame.offsetWidth;
  });
  const texts = (selector, root) => all(selector, root).map((node) => node.innerText.trim());
  const found = {
    titles: texts('h1'),
    tiles: Object.fromEntries(all('.tile').map(({children: [name, ...rest]}) => {
      return [name.innerText, rest.map((node) => node.innerText)];
    })),
    rows: all('tr').map((row) => texts('th, td', row)),
    warnings: texts('.warning'),
    verdicts: texts('.verdict h2'),
    text: texts('.card:not(details), .warning, section > p').join('\n'),
    bars: all('[data-tip]').map((bar) => ({tip: hover(bar, 0.5, 0.5), width: bar.style.width})),
    charts,
    zoomed_frames: zoomedFrames,
    backgrounds,
    faults,
  };
  const bytes = new TextEncoder().encode(JSON.stringify(found));
  document.body.dataset.found =
      btoa(Array.from(bytes, (byte) => String.fromCharCode(byte)).join(''));
});

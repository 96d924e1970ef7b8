// The charts, with one function for each kind. Each function fills in a legend, and returns a
// function that draws the chart at a given width. All statistics are computed in view/html/*.cpp,
// and null values are not drawn.
'use strict';

// ---- Quantile curves ----

// Clicking a name hides or shows its series. The last visible series cannot be hidden.
function seriesLegend(legend, allSeries, redraw) {
  for (const series of allSeries) {
    const button = html('button', {'aria-pressed': true}, legendKey(series), series.name);
    button.addEventListener('click', () => {
      if (allSeries.every((other) => other === series || other.isHidden)) return;
      series.isHidden = !series.isHidden;
      button.setAttribute('aria-pressed', !series.isHidden);
      redraw();
    });
    legend.append(button);
  }
}

function describePoint(series, point) {
  const name = [swatch(series.hue), ` ${series.name}: `];
  if (!point) return [...name, 'not known'];
  const value = html('b', {}, formatDuration(point.ns));
  if (point.high === null) {
    const range = point.low ? `${formatDuration(point.low)} or more` : 'no interval';
    return [...name, value, ` (${range})`];
  }
  const range = point.low > 0 ? `${formatDuration(point.low)} to ${formatDuration(point.high)}` :
                                `up to ${formatDuration(point.high)}`;
  return [...name, value, ` (${range})`];
}

// `place` maps a quantile's fraction and a latency to [x, y]. `axis` is the index of the coordinate
// that depends on the fraction.
function drawCurves(plot, shown, place, axis) {
  for (const series of shown) {
    for (const run of unbroken(series.points.map((point) => point.low === null ? null : point))) {
      const lows = run.map((point) => place(point.fraction, point.low));
      const highs = run.map((point) => place(point.fraction, point.high ?? Infinity));
      plot.path(`band hue-${series.hue}`, [...lows, ...highs.reverse()]);
    }
  }
  for (const series of shown) {
    plot.line(series, series.points.map(({fraction, ns}) => place(fraction, ns)));
  }
  const fractions = shown.flatMap((series) => series.points.map((point) => point.fraction));
  plot.onHover((...pointer) => {
    const fraction = nearest(fractions, (each) => Math.abs(place(each, 1)[axis] - pointer[axis]));
    const at = place(fraction, 1)[axis];
    const d =
        axis === 0 ? `M${at} ${plot.top}V${plot.bottom}` : `M${plot.left} ${at}H${plot.right}`;
    const found = {lines: [formatQuantile(fraction)], marks: [svg('path', {class: 'cursor', d})]};
    for (const series of shown) {
      const point = series.points.find((each) => each.fraction === fraction);
      found.lines.push(describePoint(series, point));
      if (point) found.marks.push(mark(series.hue, place(fraction, point.ns)));
    }
    return found;
  });
}

function curveChart(data, legend, redraw, drawShown) {
  if (data.has_legend) seriesLegend(legend, data.series, redraw);
  return (width) => {
    const shown = data.series.filter((series) => !series.isHidden);
    const points = shown.flatMap((series) => series.points);
    // Confidence bands may run off the plot. Otherwise a very wide one would squeeze the curves
    // into a corner.
    const [least, most] = extent(points.map((point) => point.ns));
    const banded = points.filter((point) => point.low !== null);
    const lows = banded.map((point) => Math.max(point.low, least / 3));
    const highs = banded.map((point) => Math.min(point.high ?? 2 * most, 3 * most));
    const latencies = latencyScale([least, most, ...lows, ...highs]);
    return drawShown(width, shown, latencies, extent(points.map((point) => point.fraction))[1]);
  };
}

function ecdfChart(data, legend, redraw) {
  return curveChart(data, legend, redraw, (width, shown, latencies) => {
    const plot = new Plot(width, latencies, linearScale(0, 1, formatShare), 'latency');
    drawCurves(plot, shown, (fraction, ns) => [plot.x(ns), plot.y(fraction)], 1);
    return plot;
  });
}

function percentileChart(data, legend, redraw) {
  return curveChart(data, legend, redraw, (width, shown, latencies, lastFraction) => {
    const plot = new Plot(width, ninesScale(lastFraction), latencies, 'percentile');
    drawCurves(plot, shown, (fraction, ns) => [plot.x(fraction), plot.y(ns)], 0);
    return plot;
  });
}

// ---- Latency over time ----

const kHeatLines = [{name: 'p50', hue: 'ink'}, {name: 'p99', hue: 'orange', dashes: '5 2'}];

function describeCell(data, column, row) {
  const seconds = (value) => formatNumber(Number(value.toFixed(2)));
  const title = `${seconds(column.from)} s to ${seconds(column.to)} s`;
  if (!column.probed) return [title, 'not probed'];
  const cell = column.cells.find((each) => each.row === row);
  const [low, high] = [data.edges[row], data.edges[row + 1]].map(formatDuration);
  const range = row === 0 && data.has_floor_row ? `under ${high}` : `${low} to ${high}`;
  const lines = [title, `${range}: ${cell ? formatShare(cell.share) + ' of calls' : 'none timed'}`];
  for (const {name, hue} of kHeatLines) {
    if (column[name]) lines.push([swatch(hue), ` ${name}: ${formatDuration(column[name])}`]);
  }
  return [...lines, `${countOf(column.calls, 'call')} timed`];
}

function heatChart(data, legend) {
  const {columns, edges} = data;
  // The row of calls that are too short to measure can hold most calls, so it is left out of the
  // colour scale.
  const measured =
      columns.flatMap(({cells}) => cells).filter(({row}) => row > 0 || !data.has_floor_row);
  const [least, most] = measured.length > 0 ? extent(measured.map((cell) => cell.share)) : [1, 1];
  // A square-root scale keeps a single slow call visible, without flattening the bulk of the calls
  // as a logarithm would.
  const heat = (share) => Math.min(1, Math.sqrt(share / most));
  legend.append(
      html('span', {}, formatShare(least), html('i', {class: 'ramp'}), formatShare(most)));
  for (const line of kHeatLines.filter(({name}) => columns.some((column) => column[name]))) {
    legend.append(html('span', {}, legendKey(line), line.name));
  }
  if (columns.some((column) => !column.probed)) {
    const key = svg('svg', {width: 10, height: 10}, box('unknown', [0, 0], [10, 10]));
    legend.append(html('span', {}, key, 'not probed'));
  }
  return (width) => {
    const plot = new Plot(
        width, linearScale(columns[0].from, columns.at(-1).to, formatNumber),
        logScale(edges[0], edges.at(-1), formatDurationTick), 'seconds since recording began');
    const area = (classes, {from, to}, low, high) =>
        box(classes, [plot.x(from), plot.y(low)], [plot.x(to), plot.y(high)]);
    for (const column of columns) {
      if (!column.probed) plot.root.append(area('unknown', column, edges[0], edges.at(-1)));
      for (const {row, share} of column.cells) {
        const cell = plot.root.appendChild(area('cell', column, edges[row], edges[row + 1]));
        cell.style.setProperty('--heat', `${(100 * heat(share)).toFixed(0)}%`);
      }
    }
    if (data.has_floor_row) plot.level(edges[1]);
    const middle = ({from, to}) => plot.x((from + to) / 2);
    for (const line of kHeatLines) {
      const place = (column) => column[line.name] && [middle(column), plot.y(column[line.name])];
      plot.line(line, columns.map(place), true);
    }
    plot.onHover((x, y) => {
      const column = columns.find(({to}) => x < plot.x(to)) ?? columns.at(-1);
      const row = edges.slice(1, -1).filter((edge) => y < plot.y(edge)).length;
      const marks = [area('cursor', column, edges[row], edges[row + 1])];
      return {lines: describeCell(data, column, row), marks};
    });
    return plot;
  };
}

// ---- Latency against an argument ----

const kFewValues = 12;

// Enumerators are evenly spaced, whatever their numbers.
function namedScale(labels) {
  const names = new Map(labels);
  const values = [...names.keys()];
  return {
    share: (value) => (values.indexOf(value) + 0.5) / values.length,
    ticks: (most) => values.filter((_, index) => index % Math.ceil(values.length / most) === 0),
    format: (value) => names.get(value),
    isNamed: true,
  };
}

// `dots` must be sorted by value.
function argumentScale({dots, labels}) {
  if (labels.length > 0) return namedScale(labels);
  const [low, middle, high] = [0, dots.length >> 1, -1].map((index) => dots.at(index)[0]);
  const isSkewed = middle - low < (high - low) / 5;
  if (low > 0 && high / low >= 50 && isSkewed) return logScale(low / 1.1, high * 1.1, formatNumber);
  const room = 0.03 * (high - low);
  const step = dots.every(([value]) => Number.isInteger(value)) ? 1 : 0;
  return linearScale(low - room, high + room, formatNumber, step);
}

function drawArgument(width, data, argument) {
  const values = argumentScale(argument);
  const medians = argument.groups.flatMap((group) => group.medians);
  const latencies =
      latencyScale([...argument.dots.map(([, ns]) => ns ?? data.floor_ns), ...medians]);
  const plot = new Plot(width, values, latencies, argument.name);
  // With few distinct values the dots would merge into solid columns, so they are jittered
  // sideways.
  const spread = new Set(argument.dots.map(([value]) => value)).size <= kFewValues ? 14 : 0;
  const dots = argument.dots.map(([value, ns, id], index) => {
    const offset = spread * (index * 0.618 % 1 - 0.5);
    return {value, ns, id, at: [plot.x(value) + offset, plot.y(ns ?? data.floor_ns)]};
  });
  if (dots.some((dot) => !dot.ns)) plot.level(data.floor_ns);
  for (const {at: [cx, cy]} of dots) {
    plot.add('circle', {class: `dot hue-${data.dot_hue}`, cx, cy, r: 1.8});
  }
  data.series.forEach((series, index) => {
    const place = ({at, medians}) => medians[index] && [plot.x(at), plot.y(medians[index])];
    plot.line(series, argument.groups.map(place), data.series.length === 1);
  });
  plot.onHover((x, y) => {
    const dot = nearest(dots, ({at}) => Math.hypot(at[0] - x, at[1] - y));
    const latency = dot.ns ? formatDuration(dot.ns) : 'too short to measure';
    const lines = [`call ${dot.id}: ${latency}`, `${argument.name}: ${values.format(dot.value)}`];
    const group = argument.groups.find(({from, to}) => from <= dot.value && dot.value <= to);
    if (group) {
      const range = [...new Set([group.from, group.to])].map(values.format).join(' to ');
      lines.push(`Medians of the ${countOf(group.calls, 'call')} at ${range}:`);
      data.series.forEach(({name, hue}, index) => {
        const ns = group.medians[index];
        lines.push([swatch(hue), ` ${name}: ${ns ? formatDuration(ns) : 'not known'}`]);
      });
    }
    return {lines, marks: [mark('ink', dot.at)]};
  });
  return plot;
}

function argumentChart(data, legend, redraw) {
  const choice = html(
      'select', {'aria-label': 'argument'},
      ...data.arguments.map(({name}) => html('option', {}, name)));
  choice.addEventListener('change', redraw);
  if (data.arguments.length > 1) legend.append(choice);
  const groups = data.arguments.flatMap((argument) => argument.groups);
  data.series.forEach((series, index) => {
    if (groups.some((group) => group.medians[index])) {
      legend.append(html('span', {}, legendKey(series), series.name));
    }
  });
  return (width) => drawArgument(width, data, data.arguments[choice.selectedIndex]);
}

// ---- B over A, by quantile ----

function formatChange(ratio) {
  const percent = Number((100 * (ratio - 1)).toPrecision(6));
  return ratio >= 3 ? `${formatNumber(ratio)}x` : `${percent > 0 ? '+' : ''}${percent}%`;
}

function ratioChart({rows, least_effect: effect}) {
  const [low, high] = extent([
    1 / (1 + effect), 1 + effect, ...rows.flatMap((row) => [row.ratio, row.low || null, row.high])
  ]);
  const room = Math.max((high / low) ** 0.08, 1.01);
  const names = {
    share: (index) => 1 - (index + 0.5) / rows.length,
    ticks: () => [...rows.keys()],
    format: (index) => rows[index].name,
  };
  return (width) => {
    const ratios = logScale(low / room, high * room, formatChange);
    const plot = new Plot(width, ratios, names, 'B against A', 60 + 40 * rows.length);
    plot.root.append(
        box('unknown', [plot.x(1 / (1 + effect)), plot.top], [plot.x(1 + effect), plot.bottom]));
    plot.path('axis', [[plot.x(1), plot.top], [plot.x(1), plot.bottom]]);
    rows.forEach((row, index) => {
      const at = (ratio) => [plot.x(ratio), plot.y(index)];
      if (row.high !== null) plot.line(row, [at(row.low), at(row.high)]);
      plot.root.appendChild(mark(row.hue, at(row.ratio), 5)).classList.toggle('hollow', !row.high);
    });
    plot.onHover((_, y) => {
      const row = rows[nearest([...rows.keys()], (index) => Math.abs(plot.y(index) - y))];
      return {lines: [row.name, ...row.lines], marks: []};
    });
    return plot;
  };
}

// How numbers, times and labels are written for a reader.

export const SIDE_NAMES = { L: "Left", R: "Right" };

/** A probability in whole percent that never claims certainty. */
export function chance(probability) {
  if (probability < 0.005) return "<1%";
  if (probability >= 0.995) return ">99%";
  return `${Math.round(100 * probability)}%`;
}

export function count(number, singular, plural = `${singular}s`) {
  return `${number.toLocaleString("en")} ${number === 1 ? singular : plural}`;
}

export function rounded(number) {
  return Number(number.toPrecision(3));
}

export function horizonName(years) {
  if (years === 0) return "Today";
  return Number.isInteger(years) || years > 2 ? count(rounded(years), "year") : count(rounded(12 * years), "month");
}

export function moment(seconds) {
  return new Date(1000 * seconds).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });
}

/** When a study was taken: its DICOM date, or else its time since the person's first visit. */
export function visitName({ date, time }) {
  if (date) return date.replace(/^(\d{4})(\d\d)(\d\d)$/, "$1-$2-$3");
  if (time === null || time === undefined) return "";
  return time === 0 ? "first visit" : `year ${rounded(time)}`;
}

export function capitalised(text) {
  return text.charAt(0).toUpperCase() + text.slice(1);
}

export function joined(...parts) {
  return parts.filter(Boolean).join(" · ");
}

/** Cells as "KL grade 3, BMI 28", under the names that the model's form gives them. */
export function cellsText(model, cells) {
  const names = { subject: "Person", report: "Report:" };
  for (const field of model.fields) names[field.name] = field.label;
  return Object.entries(cells)
    .map(([name, cell]) => `${names[name] ?? name} ${cell ?? "not known"}`)
    .join(", ");
}

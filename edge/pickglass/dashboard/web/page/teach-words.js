// The tasks and their labels, in a quality manager's words.
import { GRADES, gradeText } from "./wording.js";

export const TASKS = {
  pilling: {
    name: "Pilling",
    title: "Grade pilling",
    about: "Give each specimen a grade, from 1 (severe) to 5 (none).",
    needs: "Have about three graded specimens of each grade.",
    folders: "A folder's name is the grade of its pictures, such as 4 or 3-4.",
  },
  defects: {
    name: "Defects",
    title: "Find defects",
    about: "Stop holes, stains and broken threads, or anything else that good cloth does not have.",
    needs: "Have about 30 pictures of good cloth. Defects help, but are not needed.",
    folders: "A folder's name is the label of its pictures, such as good or hole.",
  },
  parts: {
    name: "Parts",
    title: "Identify and count parts",
    about: "Tell parts apart, count a kit, and stop wrong or damaged ones.",
    needs: "Have about ten pictures of each kind, with one part in each picture.",
    folders: "A folder's name is the name of the part in its pictures.",
  },
};

const GRADE_LABELS = GRADES.map(String);

export const shortLabel = (task, label) => (task === "pilling" && GRADE_LABELS.includes(label) ? gradeText(Number(label)) : label);

export const labelText = (task, label) =>
  !label ? "No label yet" : task === "pilling" ? `Grade ${shortLabel(task, label)}` : label;

// The labels that the pictures have, in the order in which they are shown.
export function labelsIn({ pictures }) {
  const labels = [...new Set(pictures.map(({ label }) => label))].filter(Boolean);
  return labels.sort((one, other) => (other === "good") - (one === "good") || one.localeCompare(other, "en", { numeric: !GRADE_LABELS.includes(one) }));
}

// The labels to offer as buttons.
export const labelChoices = (set) =>
  set.task === "pilling" ? GRADE_LABELS : [...new Set([...(set.task === "defects" ? ["good"] : []), ...labelsIn(set)])];

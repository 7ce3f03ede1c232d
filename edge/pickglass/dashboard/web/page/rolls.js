// The rolls and reports screen.
import { nothing } from "./vendor/lit-html.js";

export const rolls = () => () => nothing;

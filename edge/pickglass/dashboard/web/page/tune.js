// The tuning screen.
import { nothing } from "./vendor/lit-html.js";

export const tune = () => () => nothing;

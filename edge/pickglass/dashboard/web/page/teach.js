// The teaching screen.
import { nothing } from "./vendor/lit-html.js";

export const teach = () => () => nothing;

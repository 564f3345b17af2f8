import { Log } from "pepr";
import { PRODUCT } from "../model/names";

/** Our logger. Give it names and `explain(error)`, never an object or a raw error. */
export const log: typeof Log = Log.child({ name: PRODUCT }, { level: Log.level });

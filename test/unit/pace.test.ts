import { range } from "ramda";
import { paced } from "../../runtime/controller/pace";

test("pieces of planning that outlast a slice run in order, with the event loop between them", async () => {
  let clock = performance.now();
  const now = jest.spyOn(performance, "now").mockImplementation(() => clock);
  const seen = [];
  const piece = n => () => {
    clock += 100;
    setImmediate(() => seen.push("probe"));
    seen.push(n);
    return n;
  };
  const results = await Promise.all(range(0, 3).map(n => paced(piece(n))));
  now.mockRestore();
  expect(results).toEqual([0, 1, 2]);
  expect(seen).toEqual([0, "probe", 1, "probe", 2]);
});

import type { Client } from "../../capabilities/cluster/client";
import { ClusterRoleBindings, ClusterRoles } from "../../capabilities/model/kinds";
import type { ClusterRole, Subject } from "../../capabilities/model/objects";
import { serviceAccountsOf } from "./controller";
import type { Survey } from "./survey";

/**
 * The ClusterRoles that give the controller its Secrets cluster-wide. Until there is a new
 * controller, the old one's stand for them.
 */
export async function controllerRoles(client: Client, survey: Survey): Promise<ClusterRole[]> {
  const installed = serviceAccountsOf(survey.new.controller);
  const [home, accounts] =
    installed.length > 0
      ? [survey.to, installed]
      : [survey.from, serviceAccountsOf(survey.old.controller)];
  const isController = ({ kind, name, namespace }: Subject): boolean =>
    kind === "ServiceAccount" && namespace === home && accounts.includes(name);
  const names = (await client.list(ClusterRoleBindings))
    .filter(({ subjects }) => subjects?.some(isController))
    .map(({ roleRef }) => roleRef.name);
  const roles = await Promise.all(
    [...new Set(names)].map(name => client.get(ClusterRoles, { name })),
  );
  return roles
    .flatMap(role => role ?? [])
    .filter(({ rules }) =>
      rules?.some(({ resources = [] }) => resources.includes("secrets") || resources.includes("*")),
    );
}

# Deleting any of these by mistake would strand machines, end runs or lose the ledger. The API server itself
# refuses that, so it holds while Nebula is down too. `nebula uninstall` lifts it once no machine runs.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: nebula}
spec:
  paramKind: {apiVersion: v1, kind: Node}
  matchConstraints:
    namespaceSelector:
      matchLabels: {kubernetes.io/metadata.name: nebula-system}
    resourceRules:
    - {operations: [DELETE], apiGroups: [""], apiVersions: [v1], resources: [namespaces, persistentvolumeclaims, secrets]}
    - {operations: [DELETE], apiGroups: [apiextensions.k8s.io], apiVersions: [v1], resources: [customresourcedefinitions]}
  # The names are matched here, as the request that deletes a whole collection has none.
  matchConditions:
  - name: is-needed
    expression: >-
      request.resource.resource + '/' + oldObject.metadata.name in
      ['namespaces/nebula-system', 'persistentvolumeclaims/nebula-data', 'secrets/nebula-agent-keys'] ||
      request.resource.resource == 'customresourcedefinitions' && oldObject.metadata.name.endsWith('.nebula.inftyai.com')
  validations:
  # A namespace whose deletion was allowed must be able to empty itself.
  - expression: >-
      oldObject.metadata.?annotations[?'nebula.inftyai.com/allow-deletion'].orValue('') == 'true' ||
      (namespaceObject != null && has(namespaceObject.metadata.deletionTimestamp))
    reason: Forbidden
    message: >-
      Nebula needs this to end its GPU machines and to keep its ledger. To remove Nebula, run `nebula uninstall`.
      If you have deleted other parts of it by mistake, `nebula install` puts them back.
      To delete only this, first annotate it with nebula.inftyai.com/allow-deletion=true.
---
# The policy holds for as long as there is a virtual Node. An install whose manager has never run has nothing to lose.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: nebula}
spec:
  policyName: nebula
  validationActions: [Deny]
  paramRef:
    parameterNotFoundAction: Allow
    selector:
      matchExpressions:
      - {key: nebula.inftyai.com/provider, operator: Exists}

# Prometheus alert rules; see docs/monitoring.md. The chart's PrometheusRule holds this file, with the threshold that its values set.
# Rules aggregate over replicas, since standbys report zeros or nothing. The label "cluster" is optional.
# A Gateway counts as a Service here: its label "service" is gateway/<name>, which ccmctl takes as it is.
groups:
  - name: alicloud-ccm.controller
    rules:
      - alert: AlicloudCCMAbsent
        expr: absent(ccm_leader)
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: Prometheus scrapes no replica of the controller.
          runbook_url: https://github.com/alicloud-ccm/alicloud-ccm/blob/main/docs/troubleshooting.md#alicloudccmabsent

      - alert: AlicloudCCMNoLeader
        expr: max by (cluster, job) (ccm_leader) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No replica leads, so balancers do not follow pods and new nodes stay tainted.
          runbook_url: https://github.com/alicloud-ccm/alicloud-ccm/blob/main/docs/troubleshooting.md#alicloudccmnoleader

      - alert: AlicloudCCMCredentialRefreshFailing
        expr: |
          sum by (cluster, job, instance, source) (increase(ccm_credential_refreshes_total{outcome="failure"}[5m])) > 0
          unless
          sum by (cluster, job, instance, source) (increase(ccm_credential_refreshes_total{outcome="success"}[5m])) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot load its {{ $labels.source }} credential."
          runbook_url: https://github.com/alicloud-ccm/alicloud-ccm/blob/main/docs/troubleshooting.md#alicloudccmcredentialrefreshfailing

      # An STS session is renewed only three minutes before its end, so a wider margin would fire every hour.
      - alert: AlicloudCCMCredentialExpiring
        expr: min by (cluster, job, instance, source) (ccm_credential_expiry_timestamp_seconds - timestamp(ccm_credential_expiry_timestamp_seconds)) < 120
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: The {{ $labels.source }} credential of {{ $labels.instance }} is running out, and was not renewed.
          runbook_url: https://github.com/alicloud-ccm/alicloud-ccm/blob/main/docs/troubleshooting.md#alicloudccmcredentialexpiring

  - name: alicloud-ccm.cloud
    rules:
      - alert: AlicloudCCMCloudCallsFailing
        expr: |
          sum by (cluster, job, instance, product) (rate(ccm_cloud_calls_total{outcome=~"authentication|unreachable|unknown"}[10m]))
          /
          sum by (cluster, job, instance, product) (rate(ccm_cloud_calls_total[10m])) > 0.5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot reach the {{ $labels.product }} API, or its credential is rejected."
          runbook_url: https://github.com/alicloud-ccm/alicloud-ccm/blob/main/docs/troubleshooting.md#alicloudccmcloudcallsfailing

      - alert: AlicloudCCMThrottled
        expr: |
          sum by (cluster, job, product, action) (rate(ccm_cloud_throttled_total[10m]))
          /
          sum by (cluster, job, product, action) (rate(ccm_cloud_calls_total[10m])) > 0.1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The cloud throttles over a tenth of the calls to {{ $labels.product }} {{ $labels.action }}.
          runbook_url: https://github.com/alicloud-ccm/alicloud-ccm/blob/main/docs/troubleshooting.md#alicloudccmthrottled

      # The window spans the longest pause between two attempts, which is an audit period.
      - alert: AlicloudCCMQuotaExceeded
        expr: sum by (cluster, job, product, action) (increase(ccm_cloud_calls_total{outcome="quota"}[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: An account quota refuses {{ $labels.product }} {{ $labels.action }}.
          runbook_url: https://github.com/alicloud-ccm/alicloud-ccm/blob/main/docs/troubleshooting.md#alicloudccmquotaexceeded

  - name: alicloud-ccm.services
    rules:
      # The minimum keeps one faulty Service in a small cluster, which fails once an audit, from counting as an outage.
      - alert: AlicloudCCMSyncsFailing
        expr: |
          sum by (cluster, job, type) (increase(ccm_slb_operation_result{status="Fail"}[15m])) > 5
          and
          sum by (cluster, job, type) (rate(ccm_slb_operation_result{status="Fail"}[15m]))
          /
          sum by (cluster, job, type) (rate(ccm_slb_operation_result[15m])) > 0.5
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Most syncs of {{ $labels.type }} balancers fail.
          runbook_url: https://github.com/alicloud-ccm/alicloud-ccm/blob/main/docs/troubleshooting.md#alicloudccmsyncsfailing

      # The reason is left out of the labels, since each change of it would restart the wait.
      - alert: AlicloudCCMServiceNotReady
        expr: |
          max by (cluster, job, namespace, service) (
            ccm_service_condition_failing{condition=~"(New)?LoadBalancerReady", reason!~"BalancerLost|Paused"}
          )
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The balancer of {{ $labels.namespace }}/{{ $labels.service }} is not as its manifest asks.
          runbook_url: https://github.com/alicloud-ccm/alicloud-ccm/blob/main/docs/troubleshooting.md#alicloudccmservicenotready

      # The new balancer of a move counts once its address has been published.
      - alert: AlicloudCCMServiceNotServing
        expr: |
          max by (cluster, job, namespace, service, reason) (
            ccm_service_condition_failing{condition="LoadBalancerServing", reason!="NoEndpoints"}
            or ccm_service_condition_failing{condition="NewLoadBalancerServing", reason!="NoEndpoints"}
              and on (cluster, job, namespace, service) ccm_service_move_start_timestamp_seconds{phase=~"Switched|Returned|Retiring"}
          )
          unless on (cluster, job, namespace, service) ccm_service_condition_failing{reason="BalancerLost"}
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: A port of {{ $labels.namespace }}/{{ $labels.service }} serves no traffic ({{ $labels.reason }}).
          description: '"ccmctl status -n {{ $labels.namespace }} {{ $labels.service }}" names the port and the cause.'
          runbook_url: https://github.com/alicloud-ccm/alicloud-ccm/blob/main/docs/troubleshooting.md#alicloudccmservicenotserving

      # A wrong selector looks just like a workload that is scaled to zero on purpose, so this pages nobody.
      - alert: AlicloudCCMServiceNotServing
        expr: |
          max by (cluster, job, namespace, service, reason) (
            ccm_service_condition_failing{condition="LoadBalancerServing", reason="NoEndpoints"}
          )
          unless on (cluster, job, namespace, service) ccm_service_condition_failing{reason="BalancerLost"}
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: A port of {{ $labels.namespace }}/{{ $labels.service }} serves no traffic ({{ $labels.reason }}).
          description: '"ccmctl status -n {{ $labels.namespace }} {{ $labels.service }}" names the port and the cause.'
          runbook_url: https://github.com/alicloud-ccm/alicloud-ccm/blob/main/docs/troubleshooting.md#alicloudccmservicenotserving

      - alert: AlicloudCCMBalancerLost
        expr: max by (cluster, job, namespace, service) (ccm_service_condition_failing{reason="BalancerLost"})
        labels: {severity: critical}
        annotations:
          summary: The balancer of {{ $labels.namespace }}/{{ $labels.service }} is gone, and its address serves nothing.
          runbook_url: https://github.com/alicloud-ccm/alicloud-ccm/blob/main/docs/troubleshooting.md#alicloudccmbalancerlost

      # Three days outlast the usual DNS caches, and a weekend. The phase is left out, as it may change meanwhile.
      - alert: AlicloudCCMMoveUnfinished
        expr: time() - min by (cluster, job, namespace, service) (ccm_service_move_start_timestamp_seconds) > 3 * 86400
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.service }} has had two balancers for {{ $value | humanizeDuration }}, and both are billed."
          runbook_url: https://github.com/alicloud-ccm/alicloud-ccm/blob/main/docs/troubleshooting.md#alicloudccmmoveunfinished

      # A workload may be scaled to zero on purpose, and a rounded weight loses no traffic.
      - alert: AlicloudCCMBackendsNotSynced
        expr: |
          max by (cluster, job, namespace, service) (
            ccm_service_condition_failing{condition=~"(New)?LoadBalancerBackendsSynced", reason!~"NoBackends|WeightNotMet"}
          )
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The backends of {{ $labels.namespace }}/{{ $labels.service }} do not follow its pods or nodes.
          runbook_url: https://github.com/alicloud-ccm/alicloud-ccm/blob/main/docs/troubleshooting.md#alicloudccmbackendsnotsynced

      # 30 s is the default grace period of a pod.
      - alert: AlicloudCCMBackendUpdatesSlow
        expr: |
          histogram_quantile(0.9,
            sum by (cluster, job, type, le) (rate(ccm_backend_update_duration_seconds_bucket{priority="urgent"}[10m]))
          ) > 30
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Over a tenth of pod changes take more than 30 s to reach {{ $labels.type }} balancers.
          runbook_url: https://github.com/alicloud-ccm/alicloud-ccm/blob/main/docs/troubleshooting.md#alicloudccmbackendupdatesslow

      # Set the threshold, in seconds, below your pods' preStop sleep: see docs/rollouts.md. With the chart, set prometheusRule.podRemovalSeconds.
      # No wait: one slow removal can lose requests, and the value stands for five minutes after it.
      - alert: AlicloudCCMPodRemovalSlow
        expr: max by (cluster, job, namespace, service) (ccm_pod_removal_slowest_seconds) > 10
        labels: {severity: warning}
        annotations:
          summary: The balancer of {{ $labels.namespace }}/{{ $labels.service }} kept a leaving pod for {{ $value | humanizeDuration }}.
          runbook_url: https://github.com/alicloud-ccm/alicloud-ccm/blob/main/docs/troubleshooting.md#alicloudccmpodremovalslow

      - alert: AlicloudCCMReadinessGateStuck
        expr: max by (cluster, job, namespace, service) (ccm_readiness_gate_oldest_wait_seconds) > 600
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: A pod has waited over ten minutes for the readiness gate of {{ $labels.namespace }}/{{ $labels.service }}.
          runbook_url: https://github.com/alicloud-ccm/alicloud-ccm/blob/main/docs/troubleshooting.md#alicloudccmreadinessgatestuck

      # No wait: the value is an audit's finding, and stands until the next one.
      - alert: AlicloudCCMDrift
        expr: max by (cluster, job, namespace, service, field) (ccm_drift_unrepaired)
        labels: {severity: warning}
        annotations:
          summary: "The balancer of {{ $labels.namespace }}/{{ $labels.service }} was changed from outside: {{ $labels.field }}."
          runbook_url: https://github.com/alicloud-ccm/alicloud-ccm/blob/main/docs/troubleshooting.md#alicloudccmdrift

      # Three repairs. increase() extrapolates, so its result is not a whole number.
      - alert: AlicloudCCMDriftRecurring
        expr: sum by (cluster, job, namespace, service) (increase(ccm_service_drift_repairs_total[6h])) > 2.5
        labels: {severity: warning}
        annotations:
          summary: The balancer of {{ $labels.namespace }}/{{ $labels.service }} was changed from outside, and repaired, three times in six hours.
          runbook_url: https://github.com/alicloud-ccm/alicloud-ccm/blob/main/docs/troubleshooting.md#alicloudccmdriftrecurring

      - alert: AlicloudCCMCertificateExpiring
        expr: min by (cluster, job, namespace, service) (ccm_certificate_expiry_timestamp_seconds) - time() < 14 * 86400
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: A certificate of {{ $labels.namespace }}/{{ $labels.service }} has less than 14 days left.
          runbook_url: https://github.com/alicloud-ccm/alicloud-ccm/blob/main/docs/troubleshooting.md#alicloudccmcertificateexpiring

      - alert: AlicloudCCMCertificateExpiring
        expr: min by (cluster, job, namespace, service) (ccm_certificate_expiry_timestamp_seconds) - time() < 2 * 86400
        for: 15m
        labels: {severity: critical}
        annotations:
          summary: A certificate of {{ $labels.namespace }}/{{ $labels.service }} has less than 2 days left.
          runbook_url: https://github.com/alicloud-ccm/alicloud-ccm/blob/main/docs/troubleshooting.md#alicloudccmcertificateexpiring

  - name: alicloud-ccm.nodes
    rules:
      - alert: AlicloudCCMNodesUninitialized
        expr: max by (cluster, job) (ccm_nodes_uninitialized) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} node(s) keep the cloud provider's taint, and run no pods."
          runbook_url: https://github.com/alicloud-ccm/alicloud-ccm/blob/main/docs/troubleshooting.md#alicloudccmnodesuninitialized

      - alert: AlicloudCCMNodesUnrouted
        expr: max by (cluster, job) (ccm_nodes_unrouted) > 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} node(s) lack a VPC route to their pods."
          runbook_url: https://github.com/alicloud-ccm/alicloud-ccm/blob/main/docs/troubleshooting.md#alicloudccmnodesunrouted

      - alert: AlicloudCCMNodeDeletionHalted
        expr: max by (cluster, job) (ccm_nodes_deletion_halted) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} node(s) are kept although their instances are gone, because too many vanished at once."
          runbook_url: https://github.com/alicloud-ccm/alicloud-ccm/blob/main/docs/troubleshooting.md#alicloudccmnodedeletionhalted

  # The waits outlast an audit period, so a failure that the next audit mends raises no alert.
  - name: alicloud-ccm.private-zone
    rules:
      - alert: AlicloudCCMPrivateZoneFailing
        expr: max by (cluster, job, reason) (ccm_private_zone_problems{reason!~"PrivateNameTaken|InvalidPrivateName"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Names in the PrivateZone may be missing or stale ({{ $labels.reason }}).
          description: '"ccmctl doctor" checks the zone, its VPC and the RAM permissions.'
          runbook_url: https://github.com/alicloud-ccm/alicloud-ccm/blob/main/docs/troubleshooting.md#alicloudccmprivatezonefailing

      # Whoever owns the Service or Gateway can mend these, so they have an alert that can be routed apart.
      - alert: AlicloudCCMPrivateNameRefused
        expr: max by (cluster, job, reason) (ccm_private_zone_problems{reason=~"PrivateNameTaken|InvalidPrivateName"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: A Service or Gateway does not get one of its names in the PrivateZone ({{ $labels.reason }}).
          runbook_url: https://github.com/alicloud-ccm/alicloud-ccm/blob/main/docs/troubleshooting.md#alicloudccmprivatenamerefused

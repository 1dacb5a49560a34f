# Cases for "promtool test rules". Series have one sample a minute, and time starts at zero.
# Each case states every alert that fires, so a rule that fires on another rule's case fails too.
rule_files: [../../../manifests/chart/files/alerts.yaml]
evaluation_interval: 1m

tests:
  - name: a healthy leader and standby, through the troubles of an ordinary day
    interval: 1m
    input_series:
      # The lead changes hands, with a gap.
      - {series: 'ccm_leader{job="ccm", instance="a"}', values: 1x60 0x119}
      - {series: 'ccm_leader{job="ccm", instance="b"}', values: 0x62 1x117}
      # One-hour sessions, each renewed three minutes before its end. One refresh fails.
      - {series: 'ccm_credential_expiry_timestamp_seconds{job="ccm", instance="a", source="oidc"}', values: 3600x57 7020x56 10440x56 13860x9}
      - {series: 'ccm_credential_refreshes_total{job="ccm", instance="a", source="oidc", outcome="success"}', values: 0+2x180}
      - {series: 'ccm_credential_refreshes_total{job="ccm", instance="a", source="oidc", outcome="failure"}', values: 0x30 1x149}
      # A burst of throttling, and one lost reply.
      - {series: 'ccm_cloud_calls_total{job="ccm", instance="a", product="slb", action="Add", outcome="success"}', values: 0+10x180}
      - {series: 'ccm_cloud_calls_total{job="ccm", instance="a", product="slb", action="Add", outcome="throttled"}', values: 0x30 50x149}
      - {series: 'ccm_cloud_throttled_total{job="ccm", instance="a", product="slb", action="Add"}', values: 0x30 50x149}
      - {series: 'ccm_cloud_calls_total{job="ccm", instance="a", product="slb", action="Add", outcome="quota"}', values: 0x180}
      - {series: 'ccm_cloud_calls_total{job="ccm", instance="a", product="nlb", action="Add", outcome="unknown"}', values: 0x30 1x149}
      # A few failures among many syncs, and very few among none.
      - {series: 'ccm_slb_operation_result{job="ccm", type="CLBType", status="Success"}', values: 0+10x180}
      - {series: 'ccm_slb_operation_result{job="ccm", type="CLBType", status="Fail"}', values: 0+1x180}
      - {series: 'ccm_slb_operation_result{job="ccm", type="NLBType", status="Fail"}', values: 0+0.1x180}
      # Services that are new, paused, without backends, adopted, or have a warning.
      - {series: 'ccm_service_condition_failing{job="ccm", service="new", condition="LoadBalancerReady", reason="InProgress"}', values: 1x3 stale}
      - {series: 'ccm_service_condition_failing{job="ccm", service="new", condition="LoadBalancerBackendsSynced", reason="BackendSkipped"}', values: 1x3 stale}
      - {series: 'ccm_service_condition_failing{job="ccm", service="paused", condition="LoadBalancerReady", reason="Paused"}', values: 1x180}
      - {series: 'ccm_service_condition_failing{job="ccm", service="paused", condition="LoadBalancerInSync", reason="Paused"}', values: 1x180}
      - {series: 'ccm_service_condition_failing{job="ccm", service="idle", condition="LoadBalancerBackendsSynced", reason="NoBackends"}', values: 1x180}
      - {series: 'ccm_service_condition_failing{job="ccm", service="old", condition="LoadBalancerFullyManaged", reason="Adopted"}', values: 1x180}
      - {series: 'ccm_service_condition_failing{job="ccm", service="old", condition="LoadBalancerSettingsEffective", reason="NoEffect"}', values: 1x180}
      # Pod changes are quick, while node additions may wait.
      - {series: 'ccm_backend_update_duration_seconds_bucket{job="ccm", type="CLBType", priority="urgent", le="25.6"}', values: 0+19x180}
      - {series: 'ccm_backend_update_duration_seconds_bucket{job="ccm", type="CLBType", priority="urgent", le="51.2"}', values: 0+20x180}
      - {series: 'ccm_backend_update_duration_seconds_bucket{job="ccm", type="CLBType", priority="urgent", le="+Inf"}', values: 0+20x180}
      - {series: 'ccm_backend_update_duration_seconds_bucket{job="ccm", type="CLBType", priority="node_addition", le="25.6"}', values: 0x180}
      - {series: 'ccm_backend_update_duration_seconds_bucket{job="ccm", type="CLBType", priority="node_addition", le="51.2"}', values: 0+50x180}
      - {series: 'ccm_backend_update_duration_seconds_bucket{job="ccm", type="CLBType", priority="node_addition", le="+Inf"}', values: 0+50x180}
      - {series: 'ccm_pod_removal_slowest_seconds{job="ccm", service="web"}', values: 2x30 10x5 stale}
      # A long rollout, in which some pod always waits.
      - {series: 'ccm_readiness_gate_oldest_wait_seconds{job="ccm", service="web"}', values: 20x180}
      - {series: 'ccm_service_drift_repairs_total{job="ccm", service="web"}', values: 0x10 1x10 2x158}
      - {series: 'ccm_certificate_expiry_timestamp_seconds{job="ccm", service="web"}', values: 2592000x180}
      # Nodes join.
      - {series: 'ccm_nodes_uninitialized{job="ccm", instance="a"}', values: 0x10 20 5 0x167}
      - {series: 'ccm_nodes_unrouted{job="ccm", instance="a"}', values: 0x10 20 20 5 0x166}
      - {series: 'ccm_nodes_deletion_halted{job="ccm", instance="a"}', values: 0x180}
    promql_expr_test:
      - {expr: 'count_over_time(ALERTS{alertstate="firing"}[3h])', eval_time: 3h, exp_samples: []}

  - name: every replica is gone
    interval: 1m
    input_series:
      - {series: 'ccm_leader{job="ccm", instance="a"}', values: 1x4 stale}
    promql_expr_test:
      - {expr: &firing 'sum without (alertstate) (ALERTS{alertstate="firing"})', eval_time: 14m, exp_samples: []}
      - expr: *firing
        eval_time: 15m
        exp_samples:
          - {labels: '{alertname="AlicloudCCMAbsent", severity="critical"}', value: 1}

  - name: one cluster of two has only standbys
    interval: 1m
    input_series:
      - {series: 'ccm_leader{cluster="one", job="ccm", instance="a"}', values: 1x60}
      - {series: 'ccm_leader{cluster="two", job="ccm", instance="a"}', values: 0x60}
      - {series: 'ccm_leader{cluster="two", job="ccm", instance="b"}', values: 0x60}
    promql_expr_test:
      - {expr: *firing, eval_time: 4m, exp_samples: []}
      - expr: *firing
        eval_time: 5m
        exp_samples:
          - {labels: '{alertname="AlicloudCCMNoLeader", severity="critical", cluster="two", job="ccm"}', value: 1}

  - name: the credential's source fails until the credential runs out
    interval: 1m
    input_series:
      - &leader {series: 'ccm_leader{job="ccm", instance="a"}', values: 1x60}
      - {series: 'ccm_credential_refreshes_total{job="ccm", instance="a", source="instance_role", outcome="success"}', values: 1x60}
      - {series: 'ccm_credential_refreshes_total{job="ccm", instance="a", source="instance_role", outcome="failure"}', values: 0+2x60}
      - {series: 'ccm_credential_expiry_timestamp_seconds{job="ccm", instance="a", source="instance_role"}', values: 1800x60}
    promql_expr_test:
      - {expr: *firing, eval_time: 5m, exp_samples: []}
      - expr: *firing
        eval_time: 10m
        exp_samples:
          - {labels: '{alertname="AlicloudCCMCredentialRefreshFailing", severity="warning", job="ccm", instance="a", source="instance_role"}', value: 1}
      - expr: *firing
        eval_time: 30m
        exp_samples:
          - {labels: '{alertname="AlicloudCCMCredentialRefreshFailing", severity="warning", job="ccm", instance="a", source="instance_role"}', value: 1}
          - {labels: '{alertname="AlicloudCCMCredentialExpiring", severity="critical", job="ccm", instance="a", source="instance_role"}', value: 1}

  - name: the credential is rejected
    interval: 1m
    input_series:
      - *leader
      - {series: 'ccm_cloud_calls_total{job="ccm", instance="a", product="slb", action="Add", outcome="success"}', values: 100x60}
      - {series: 'ccm_cloud_calls_total{job="ccm", instance="a", product="slb", action="Add", outcome="authentication"}', values: 1+30x60}
    promql_expr_test:
      - {expr: *firing, eval_time: 10m, exp_samples: []}
      - expr: *firing
        eval_time: 12m
        exp_samples:
          - {labels: '{alertname="AlicloudCCMCloudCallsFailing", severity="warning", job="ccm", instance="a", product="slb"}', value: 1}

  - name: throttling lasts
    interval: 1m
    input_series:
      - *leader
      - {series: 'ccm_cloud_calls_total{job="ccm", instance="a", product="slb", action="Add", outcome="success"}', values: 0+8x60}
      - {series: 'ccm_cloud_calls_total{job="ccm", instance="a", product="slb", action="Add", outcome="throttled"}', values: 0+2x60}
      - {series: 'ccm_cloud_throttled_total{job="ccm", product="slb", action="Add", instance="a"}', values: 0+2x60}
    promql_expr_test:
      - {expr: *firing, eval_time: 15m, exp_samples: []}
      - expr: *firing
        eval_time: 17m
        exp_samples:
          - {labels: '{alertname="AlicloudCCMThrottled", severity="warning", job="ccm", product="slb", action="Add"}', value: 1}

  - name: a quota refuses one call
    interval: 1m
    input_series:
      - *leader
      - {series: 'ccm_cloud_calls_total{job="ccm", instance="a", product="slb", action="Add", outcome="quota"}', values: 0x4 1x55}
    promql_expr_test:
      - {expr: *firing, eval_time: 4m, exp_samples: []}
      - expr: *firing
        eval_time: 5m
        exp_samples:
          - {labels: '{alertname="AlicloudCCMQuotaExceeded", severity="warning", job="ccm", product="slb", action="Add"}', value: 1}
      - {expr: *firing, eval_time: 21m, exp_samples: []}

  - name: most syncs fail
    interval: 1m
    input_series:
      - *leader
      - {series: 'ccm_slb_operation_result{job="ccm", type="CLBType", status="Success"}', values: 0+1x60}
      - {series: 'ccm_slb_operation_result{job="ccm", type="CLBType", status="Fail"}', values: 0+3x60}
    promql_expr_test:
      - {expr: *firing, eval_time: 15m, exp_samples: []}
      - expr: *firing
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="AlicloudCCMSyncsFailing", severity="warning", job="ccm", type="CLBType"}', value: 1}

  - name: a Service fails for one reason, then for another
    interval: 1m
    input_series:
      - *leader
      - {series: 'ccm_service_condition_failing{job="ccm", namespace="shop", service="web", condition="LoadBalancerReady", reason="CloudError"}', values: 1x9 stale}
      - {series: 'ccm_service_condition_failing{job="ccm", namespace="shop", service="web", condition="LoadBalancerReady", reason="PermissionDenied"}', values: _x10 1x50}
    promql_expr_test:
      - {expr: *firing, eval_time: 14m, exp_samples: []}
      - expr: *firing
        eval_time: 15m
        exp_samples:
          - {labels: '{alertname="AlicloudCCMServiceNotReady", severity="warning", job="ccm", namespace="shop", service="web"}', value: 1}

  - name: a lost balancer raises one alert
    interval: 1m
    input_series:
      - *leader
      - {series: 'ccm_service_condition_failing{job="ccm", namespace="shop", service="web", condition="LoadBalancerReady", reason="BalancerLost"}', values: 1x60}
      - {series: 'ccm_service_condition_failing{job="ccm", namespace="shop", service="web", condition="LoadBalancerInSync", reason="BalancerLost"}', values: 1x60}
      - {series: 'ccm_service_condition_failing{job="ccm", namespace="shop", service="web", condition="LoadBalancerServing", reason="NoListener"}', values: 1x60}
    promql_expr_test:
      - expr: *firing
        eval_time: 0m
        exp_samples:
          - {labels: '{alertname="AlicloudCCMBalancerLost", severity="critical", job="ccm", namespace="shop", service="web"}', value: 1}
      - expr: *firing
        eval_time: 30m
        exp_samples:
          - {labels: '{alertname="AlicloudCCMBalancerLost", severity="critical", job="ccm", namespace="shop", service="web"}', value: 1}

  - name: Services serve no traffic, one only for a moment
    interval: 1m
    input_series:
      - *leader
      - {series: 'ccm_service_condition_failing{job="ccm", namespace="shop", service="web", condition="LoadBalancerServing", reason="HealthChecksFailing"}', values: 1x10 stale}
      - {series: 'ccm_service_condition_failing{job="ccm", namespace="shop", service="empty", condition="LoadBalancerServing", reason="NoEndpoints"}', values: 1x10 stale}
      - {series: 'ccm_service_condition_failing{job="ccm", namespace="shop", service="starting", condition="LoadBalancerServing", reason="NoReadyEndpoints"}', values: 1 1 stale}
    promql_expr_test:
      - {expr: *firing, eval_time: 1m, exp_samples: []}
      - expr: *firing
        eval_time: 2m
        exp_samples:
          - {labels: '{alertname="AlicloudCCMServiceNotServing", severity="critical", job="ccm", namespace="shop", service="web", reason="HealthChecksFailing"}', value: 1}
          - {labels: '{alertname="AlicloudCCMServiceNotServing", severity="warning", job="ccm", namespace="shop", service="empty", reason="NoEndpoints"}', value: 1}
      - {expr: *firing, eval_time: 11m, exp_samples: []}

  - name: the new balancers of moves have trouble, and only one has been published
    interval: 1m
    input_series:
      - *leader
      - {series: 'ccm_service_move_start_timestamp_seconds{job="ccm", namespace="shop", service="web", phase="Switched"}', values: 0x60}
      - {series: 'ccm_service_move_start_timestamp_seconds{job="ccm", namespace="shop", service="trial", phase="Building"}', values: 0x60}
      - {series: 'ccm_service_condition_failing{job="ccm", namespace="shop", service="web", condition="LoadBalancerMoved", reason="Switched"}', values: 1x60}
      - {series: 'ccm_service_condition_failing{job="ccm", namespace="shop", service="web", condition="NewLoadBalancerServing", reason="NoListener"}', values: 1x60}
      - {series: 'ccm_service_condition_failing{job="ccm", namespace="shop", service="web", condition="NewLoadBalancerBackendsSynced", reason="CloudError"}', values: 1x60}
      - {series: 'ccm_service_condition_failing{job="ccm", namespace="shop", service="trial", condition="NewLoadBalancerServing", reason="NoListener"}', values: 1x60}
      - {series: 'ccm_service_condition_failing{job="ccm", namespace="shop", service="trial", condition="NewLoadBalancerReady", reason="CloudRefused"}', values: 1x60}
    promql_expr_test:
      - expr: *firing
        eval_time: 15m
        exp_samples:
          - {labels: '{alertname="AlicloudCCMServiceNotServing", severity="critical", job="ccm", namespace="shop", service="web", reason="NoListener"}', value: 1}
          - {labels: '{alertname="AlicloudCCMBackendsNotSynced", severity="warning", job="ccm", namespace="shop", service="web"}', value: 1}
          - {labels: '{alertname="AlicloudCCMServiceNotReady", severity="warning", job="ccm", namespace="shop", service="trial"}', value: 1}

  - name: a move is left unfinished for three days, and then ends
    interval: 1m
    input_series:
      - *leader
      - {series: 'ccm_service_move_start_timestamp_seconds{job="ccm", namespace="shop", service="web", phase="Switched"}', values: -258900x10 stale}
    promql_expr_test:
      - {expr: *firing, eval_time: 5m, exp_samples: []}
      - expr: *firing
        eval_time: 6m
        exp_samples:
          - {labels: '{alertname="AlicloudCCMMoveUnfinished", severity="warning", job="ccm", namespace="shop", service="web"}', value: 1}
      - {expr: *firing, eval_time: 11m, exp_samples: []}

  - name: backend writes fail
    interval: 1m
    input_series:
      - *leader
      - {series: 'ccm_service_condition_failing{job="ccm", namespace="shop", service="web", condition="LoadBalancerBackendsSynced", reason="CloudError"}', values: 1x60}
    promql_expr_test:
      - {expr: *firing, eval_time: 9m, exp_samples: []}
      - expr: *firing
        eval_time: 10m
        exp_samples:
          - {labels: '{alertname="AlicloudCCMBackendsNotSynced", severity="warning", job="ccm", namespace="shop", service="web"}', value: 1}

  - name: half of the pod changes are slow
    interval: 1m
    input_series:
      - *leader
      - {series: 'ccm_backend_update_duration_seconds_bucket{job="ccm", type="NLBType", priority="urgent", le="25.6"}', values: 0+5x60}
      - {series: 'ccm_backend_update_duration_seconds_bucket{job="ccm", type="NLBType", priority="urgent", le="51.2"}', values: 0+10x60}
      - {series: 'ccm_backend_update_duration_seconds_bucket{job="ccm", type="NLBType", priority="urgent", le="+Inf"}', values: 0+10x60}
    promql_expr_test:
      - {expr: *firing, eval_time: 15m, exp_samples: []}
      - expr: *firing
        eval_time: 17m
        exp_samples:
          - {labels: '{alertname="AlicloudCCMBackendUpdatesSlow", severity="warning", job="ccm", type="NLBType"}', value: 1}

  - name: one pod is removed slowly
    interval: 1m
    input_series:
      - *leader
      - {series: 'ccm_pod_removal_slowest_seconds{job="ccm", instance="a", namespace="shop", service="web"}', values: 9.5 10.5x4 stale}
      - {series: 'ccm_pod_removal_slowest_seconds{job="ccm", instance="a", namespace="shop", service="quick"}', values: 1x10}
    promql_expr_test:
      - {expr: *firing, eval_time: 0m, exp_samples: []}
      - expr: *firing
        eval_time: 1m
        exp_samples:
          - {labels: '{alertname="AlicloudCCMPodRemovalSlow", severity="warning", job="ccm", namespace="shop", service="web"}', value: 1}
      - {expr: *firing, eval_time: 6m, exp_samples: []}

  - name: a gate stays shut
    interval: 1m
    input_series:
      - *leader
      - {series: 'ccm_readiness_gate_oldest_wait_seconds{job="ccm", namespace="shop", service="web"}', values: 0+60x60}
    promql_expr_test:
      - {expr: *firing, eval_time: 10m, exp_samples: []}
      - expr: *firing
        eval_time: 12m
        exp_samples:
          - {labels: '{alertname="AlicloudCCMReadinessGateStuck", severity="warning", job="ccm", namespace="shop", service="web"}', value: 1}

  - name: drift is reported, then repaired
    interval: 1m
    input_series:
      - *leader
      - {series: 'ccm_drift_unrepaired{job="ccm", namespace="shop", service="web", field="scheduler", wanted="rr", found="wrr"}', values: 1x9 stale}
      - {series: 'ccm_service_condition_failing{job="ccm", namespace="shop", service="web", condition="LoadBalancerInSync", reason="DriftDetected"}', values: 1x9 stale}
    promql_expr_test:
      - expr: *firing
        eval_time: 0m
        exp_samples:
          - {labels: '{alertname="AlicloudCCMDrift", severity="warning", job="ccm", namespace="shop", service="web", field="scheduler"}', value: 1}
      - {expr: *firing, eval_time: 10m, exp_samples: []}

  - name: drift is repaired three times, by two leaders
    interval: 1m
    input_series:
      - *leader
      - {series: 'ccm_service_drift_repairs_total{job="ccm", namespace="shop", service="web", instance="a"}', values: 0x9 1x9 2x9 stale}
      - {series: 'ccm_service_drift_repairs_total{job="ccm", namespace="shop", service="web", instance="b"}', values: _x30 0x9 1x20}
    promql_expr_test:
      - {expr: *firing, eval_time: 39m, exp_samples: []}
      - expr: *firing
        eval_time: 40m
        exp_samples:
          - {labels: '{alertname="AlicloudCCMDriftRecurring", severity="warning", job="ccm", namespace="shop", service="web"}', value: 1}

  - name: a certificate has ten days left, and another has expired
    interval: 1m
    input_series:
      - *leader
      - {series: 'ccm_certificate_expiry_timestamp_seconds{job="ccm", namespace="shop", service="web"}', values: 864000x60}
      - {series: 'ccm_certificate_expiry_timestamp_seconds{job="ccm", service="old"}', values: 1x60}
    promql_expr_test:
      - {expr: *firing, eval_time: 14m, exp_samples: []}
      - expr: *firing
        eval_time: 15m
        exp_samples:
          - {labels: '{alertname="AlicloudCCMCertificateExpiring", severity="warning", job="ccm", namespace="shop", service="web"}', value: 1}
          - {labels: '{alertname="AlicloudCCMCertificateExpiring", severity="warning", job="ccm", service="old"}', value: 1}
          - {labels: '{alertname="AlicloudCCMCertificateExpiring", severity="critical", job="ccm", service="old"}', value: 1}

  - name: nodes keep their taint
    interval: 1m
    input_series:
      - *leader
      - {series: 'ccm_nodes_uninitialized{job="ccm", instance="a"}', values: 2x60}
      - {series: 'ccm_nodes_uninitialized{job="ccm", instance="standby"}', values: 0x60}
    promql_expr_test:
      - {expr: *firing, eval_time: 14m, exp_samples: []}
      - expr: *firing
        eval_time: 15m
        exp_samples:
          - {labels: '{alertname="AlicloudCCMNodesUninitialized", severity="warning", job="ccm"}', value: 1}

  - name: nodes get no route
    interval: 1m
    input_series:
      - *leader
      - {series: 'ccm_nodes_unrouted{job="ccm", instance="a"}', values: 2x60}
      - {series: 'ccm_nodes_unrouted{job="ccm", instance="standby"}', values: 0x60}
    promql_expr_test:
      - {expr: *firing, eval_time: 9m, exp_samples: []}
      - expr: *firing
        eval_time: 10m
        exp_samples:
          - {labels: '{alertname="AlicloudCCMNodesUnrouted", severity="critical", job="ccm"}', value: 1}

  - name: the deletion brake is on
    interval: 1m
    input_series:
      - *leader
      - {series: 'ccm_nodes_deletion_halted{job="ccm", instance="a"}', values: 2x60}
      - {series: 'ccm_nodes_deletion_halted{job="ccm", instance="standby"}', values: 0x60}
    promql_expr_test:
      - {expr: *firing, eval_time: 4m, exp_samples: []}
      - expr: *firing
        eval_time: 5m
        exp_samples:
          - {labels: '{alertname="AlicloudCCMNodeDeletionHalted", severity="warning", job="ccm"}', value: 1}

  - name: the role has only the official controller's three PrivateZone actions
    interval: 1m
    input_series:
      - *leader
      # Most calls are refused: the optional actions, and the CNAMEs that meet an A record before it is deleted.
      - {series: 'ccm_cloud_calls_total{job="ccm", instance="a", product="pvtz", action="DescribeZoneInfo", outcome="permission"}', values: 1+1x60}
      - {series: 'ccm_cloud_calls_total{job="ccm", instance="a", product="pvtz", action="UpdateZoneRecord", outcome="permission"}', values: 0+1x60}
      - {series: 'ccm_cloud_calls_total{job="ccm", instance="a", product="pvtz", action="AddZoneRecord", outcome="conflict"}', values: 0+1x60}
      - {series: 'ccm_cloud_calls_total{job="ccm", instance="a", product="pvtz", action="DescribeZoneRecords", outcome="success"}', values: 1+0.1x60}
      - {series: 'ccm_cloud_calls_total{job="ccm", instance="a", product="pvtz", action="AddZoneRecord", outcome="success"}', values: 0+1x60}
      - {series: 'ccm_cloud_calls_total{job="ccm", instance="a", product="pvtz", action="DeleteZoneRecord", outcome="success"}', values: 0+1x60}
      # One failure stands until the next audit, and a name is claimed twice while it moves to another Service.
      - {series: 'ccm_private_zone_problems{job="ccm", instance="a", reason="PrivateZoneFailed"}', values: 0x9 1x10 0x39}
      - {series: 'ccm_private_zone_problems{job="ccm", instance="a", reason="PrivateNameTaken"}', values: 0x29 1x5 0x24}
      - {series: 'ccm_private_zone_problems{job="ccm", instance="a", reason="PrivateZoneForbidden"}', values: 0x60}
    promql_expr_test:
      - {expr: 'count_over_time(ALERTS{alertstate="firing"}[1h])', eval_time: 1h, exp_samples: []}

  - name: the zone has each problem that the operator must mend
    interval: 1m
    input_series:
      - *leader
      - {series: 'ccm_private_zone_problems{job="ccm", instance="a", reason="PrivateZoneNotFound"}', values: 2x20 0x39}
      - {series: 'ccm_private_zone_problems{job="ccm", instance="a", reason="PrivateZoneNotBound"}', values: 2x20 0x39}
      - {series: 'ccm_private_zone_problems{job="ccm", instance="a", reason="PrivateZoneReserved"}', values: 2x20 0x39}
      - {series: 'ccm_private_zone_problems{job="ccm", instance="a", reason="PrivateZoneForbidden"}', values: 2x20 0x39}
      - {series: 'ccm_private_zone_problems{job="ccm", instance="a", reason="PrivateZoneFailed"}', values: 2x20 0x39}
      - {series: 'ccm_private_zone_problems{job="ccm", instance="a", reason="PrivateNameTaken"}', values: 0x60}
    promql_expr_test:
      - {expr: *firing, eval_time: 14m, exp_samples: []}
      - expr: *firing
        eval_time: 15m
        exp_samples:
          - {labels: '{alertname="AlicloudCCMPrivateZoneFailing", severity="warning", job="ccm", reason="PrivateZoneNotFound"}', value: 1}
          - {labels: '{alertname="AlicloudCCMPrivateZoneFailing", severity="warning", job="ccm", reason="PrivateZoneNotBound"}', value: 1}
          - {labels: '{alertname="AlicloudCCMPrivateZoneFailing", severity="warning", job="ccm", reason="PrivateZoneReserved"}', value: 1}
          - {labels: '{alertname="AlicloudCCMPrivateZoneFailing", severity="warning", job="ccm", reason="PrivateZoneForbidden"}', value: 1}
          - {labels: '{alertname="AlicloudCCMPrivateZoneFailing", severity="warning", job="ccm", reason="PrivateZoneFailed"}', value: 1}
      - {expr: *firing, eval_time: 21m, exp_samples: []}

  - name: names in the zone are refused
    interval: 1m
    input_series:
      - *leader
      - {series: 'ccm_private_zone_problems{job="ccm", instance="a", reason="PrivateNameTaken"}', values: 2x20 0x39}
      - {series: 'ccm_private_zone_problems{job="ccm", instance="a", reason="InvalidPrivateName"}', values: 2x20 0x39}
      - {series: 'ccm_private_zone_problems{job="ccm", instance="a", reason="PrivateZoneNotFound"}', values: 0x60}
    promql_expr_test:
      - {expr: *firing, eval_time: 14m, exp_samples: []}
      - expr: *firing
        eval_time: 15m
        exp_samples:
          - {labels: '{alertname="AlicloudCCMPrivateNameRefused", severity="warning", job="ccm", reason="PrivateNameTaken"}', value: 1}
          - {labels: '{alertname="AlicloudCCMPrivateNameRefused", severity="warning", job="ccm", reason="InvalidPrivateName"}', value: 1}
      - {expr: *firing, eval_time: 21m, exp_samples: []}

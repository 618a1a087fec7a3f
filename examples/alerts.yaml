# Alert rules for Prometheus: name this file under `rule_files`. They expect job_name: tessel.
groups:
  - name: tessel
    rules:
      - alert: TesselDown
        expr: up{job="tessel"} == 0
        for: 5m
        annotations:
          summary: "{{ $labels.instance }} does not answer. Running jobs go on, but none starts."

      - alert: TesselNeedsAttention
        expr: tessel_needs_attention == 1
        for: 30m
        annotations:
          summary: "`tessel status` on {{ $labels.instance }} has a note, such as a drain or a full disk."

      - alert: TesselCardUnavailable
        expr: tessel_gpu_problem == 1
        for: 15m
        annotations:
          summary: "GPU {{ $labels.gpu }} is sick, silent or used outside tessel."

      - alert: TesselCardHeldButIdle
        expr: >
          min_over_time(tessel_gpu_allocated_ratio[2h]) == 1
          and max_over_time(tessel_gpu_busy_ratio[2h]) < 0.05
          and on (instance) tessel_jobs{state="pending"} > 0
        annotations:
          summary: "GPU {{ $labels.gpu }} has been held and idle for two hours, and jobs wait."

      - alert: TesselLongWait
        expr: tessel_project_longest_wait_seconds > 24 * 3600
        annotations:
          summary: "A job of {{ $labels.project }} has waited {{ $value | humanizeDuration }} for room."

      - alert: TesselManyEvictions
        expr: increase(tessel_project_evictions_total[1h]) > 20
        annotations:
          summary: "{{ $labels.project }} keeps losing work to preemption; look at `tessel quota`."

      - alert: TesselSlow
        expr: >
          rate(tessel_scheduler_pass_seconds_sum[10m]) + rate(tessel_commit_seconds_sum[10m]) > 0.8
        for: 30m
        annotations:
          summary: "The daemon spends most of its time scheduling or waiting for its disk."

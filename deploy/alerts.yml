# Prometheus alert rules. Scrape /metrics on one web process, as the job "dicom-worker".
groups:
  - name: dicom-worker
    rules:
      - alert: DicomWorkerDown
        expr: up{job="dicom-worker"} == 0 or dicom_worker_workers == 0
        for: 2m
        annotations: {summary: "No worker is running, or the web process or database is down"}
      - alert: DicomWorkerQueueWithoutWorker
        expr: dicom_worker_queue_workers == 0 and on (job, instance) dicom_worker_workers > 0
        for: 2m
        annotations: {summary: "No worker takes the queue {{ $labels.queue }}"}
      - alert: DicomWorkerFault
        expr: dicom_worker_faults > 0
        for: 2m
        annotations: {summary: "The weights, the GPU, the image folder or the broker are gone"}
      - alert: DicomWorkerBacklog
        expr: dicom_worker_queue_age_seconds > 900
        for: 5m
        annotations: {summary: "Work has waited over 15 minutes in {{ $labels.stage }}"}
      - alert: DicomWorkerSilentDevice
        # Three days outlast a weekend; after a month the device counts as retired.
        expr: 3 * 86400 < time() - dicom_worker_last_received_timestamp_seconds < 30 * 86400
        annotations: {summary: "{{ $labels.device }} has sent nothing for three days"}
      - alert: DicomWorkerLowDisk
        expr: dicom_worker_disk_free_bytes < 10e9
        for: 10m
        annotations: {summary: "Under 10 GB are free in the data folder"}
      - alert: DicomWorkerDriftingDevice
        expr: >
          abs(
            increase(dicom_worker_cdr_sum[7d]) / increase(dicom_worker_cdr_count[7d])
            - increase(dicom_worker_cdr_sum[7d] offset 7d) / increase(dicom_worker_cdr_count[7d] offset 7d)
          ) > 0.08 and increase(dicom_worker_cdr_count[7d]) > 100
        annotations: {summary: "The mean CDR of {{ $labels.device }} has moved since last week"}

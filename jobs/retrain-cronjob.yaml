# Runs jobs/retrain.py every night. It has not been run on Kubernetes.
# It submits to a RayCluster named `anglecam`, whose image has this repository installed at
# /opt/anglecam-scale, and whose pods mount /data/labels and may write to the bucket.
apiVersion: batch/v1
kind: CronJob
metadata:
  name: retrain-canopy
spec:
  schedule: "0 3 * * *"
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 2
      template:
        spec:
          restartPolicy: Never
          containers:
            - name: submit
              image: registry.example.org/anglecam-scale:0.4.0
              command: [ray, job, submit, --address, "http://anglecam-head-svc:8265", --]
              args: [/opt/anglecam-scale/jobs/retrain.py, /data/labels, canopy, --registry, "s3://my-bucket/models"]
              env:
                - name: RAY_AUTH_MODE
                  value: token
                - name: RAY_AUTH_TOKEN
                  valueFrom:
                    secretKeyRef: {name: anglecam, key: auth_token}

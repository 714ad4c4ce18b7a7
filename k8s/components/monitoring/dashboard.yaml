# Made by `fairlane k8s render`. Change fairlane.toml, or patch this from an overlay.
apiVersion: v1
kind: ConfigMap
metadata:
  name: fairlane-dashboard
  namespace: fairlane
  labels:
    app.kubernetes.io/name: fairlane
    app.kubernetes.io/component: monitoring
    grafana_dashboard: "1"
data:
  fairlane.json: |
    {
     "annotations": {},
     "editable": true,
     "fiscalYearStartMonth": 0,
     "graphTooltip": 1,
     "panels": [
      {
       "collapsed": false,
       "gridPos": {
        "h": 1,
        "w": 24,
        "x": 0,
        "y": 0
       },
       "id": 0,
       "panels": [],
       "title": "Work",
       "type": "row"
      },
      {
       "datasource": {
        "type": "prometheus",
        "uid": "${metrics}"
       },
       "fieldConfig": {
        "defaults": {
         "custom": {},
         "min": 0,
         "unit": "ops"
        },
        "overrides": []
       },
       "gridPos": {
        "h": 8,
        "w": 8,
        "x": 0,
        "y": 1
       },
       "options": {
        "legend": {
         "calcs": [],
         "displayMode": "list",
         "placement": "bottom",
         "showLegend": true
        },
        "tooltip": {
         "mode": "single",
         "sort": "asc"
        }
       },
       "repeatDirection": "h",
       "targets": [
        {
         "expr": "sum by (task, tier, state) (rate(fairlane_items_total{namespace=~\"$namespace\",task=~\"$task\"}[$__rate_interval]))",
         "legendFormat": "{{task}}.{{tier}} {{state}}",
         "refId": "A"
        }
       ],
       "title": "Items finished",
       "transparent": false,
       "type": "timeseries"
      },
      {
       "datasource": {
        "type": "prometheus",
        "uid": "${metrics}"
       },
       "fieldConfig": {
        "defaults": {
         "custom": {},
         "min": 0,
         "unit": "short"
        },
        "overrides": []
       },
       "gridPos": {
        "h": 8,
        "w": 8,
        "x": 8,
        "y": 1
       },
       "options": {
        "legend": {
         "calcs": [],
         "displayMode": "list",
         "placement": "bottom",
         "showLegend": true
        },
        "tooltip": {
         "mode": "single",
         "sort": "asc"
        }
       },
       "repeatDirection": "h",
       "targets": [
        {
         "expr": "max by (task, tier) (fairlane_backlog_items{namespace=~\"$namespace\",task=~\"$task\"})",
         "legendFormat": "{{task}}.{{tier}}",
         "refId": "A"
        }
       ],
       "title": "Backlog",
       "transparent": false,
       "type": "timeseries"
      },
      {
       "datasource": {
        "type": "prometheus",
        "uid": "${metrics}"
       },
       "description": "Weights divide the time of one pool, among its lanes that have work.",
       "fieldConfig": {
        "defaults": {
         "custom": {},
         "min": 0,
         "unit": "percentunit"
        },
        "overrides": [
         {
          "matcher": {
           "id": "byFrameRefID",
           "options": "B"
          },
          "properties": [
           {
            "id": "custom.lineStyle",
            "value": {
             "dash": [
              6,
              4
             ],
             "fill": "dash"
            }
           }
          ]
         }
        ]
       },
       "gridPos": {
        "h": 8,
        "w": 8,
        "x": 16,
        "y": 1
       },
       "options": {
        "legend": {
         "calcs": [],
         "displayMode": "list",
         "placement": "bottom",
         "showLegend": true
        },
        "tooltip": {
         "mode": "single",
         "sort": "asc"
        }
       },
       "repeatDirection": "h",
       "targets": [
        {
         "expr": "sum by (task, tier) (rate(fairlane_worked_seconds_total{namespace=~\"$namespace\",task=~\"$task\"}[$__rate_interval])) / scalar(sum(sum by (task, tier) (rate(fairlane_worked_seconds_total{namespace=~\"$namespace\"}[$__rate_interval]))))",
         "legendFormat": "{{task}}.{{tier}}",
         "refId": "A"
        },
        {
         "expr": "(max by (task, tier) (fairlane_weight{namespace=~\"$namespace\"}) and max by (task, tier) (fairlane_oldest_wait_seconds{namespace=~\"$namespace\"}) > 0 and max by (task, tier) (fairlane_weight{namespace=~\"$namespace\",task=~\"$task\"})) / scalar(sum(max by (task, tier) (fairlane_weight{namespace=~\"$namespace\"}) and max by (task, tier) (fairlane_oldest_wait_seconds{namespace=~\"$namespace\"}) > 0))",
         "legendFormat": "{{task}}.{{tier}} due",
         "refId": "B"
        }
       ],
       "title": "Share of time against weight",
       "transparent": false,
       "type": "timeseries"
      },
      {
       "datasource": {
        "type": "prometheus",
        "uid": "${metrics}"
       },
       "fieldConfig": {
        "defaults": {
         "custom": {},
         "min": 0,
         "unit": "s"
        },
        "overrides": []
       },
       "gridPos": {
        "h": 8,
        "w": 8,
        "x": 0,
        "y": 9
       },
       "options": {
        "legend": {
         "calcs": [],
         "displayMode": "list",
         "placement": "bottom",
         "showLegend": true
        },
        "tooltip": {
         "mode": "single",
         "sort": "asc"
        }
       },
       "repeatDirection": "h",
       "targets": [
        {
         "expr": "max by (task, tier) (fairlane_oldest_wait_seconds{namespace=~\"$namespace\",task=~\"$task\"})",
         "legendFormat": "{{task}}.{{tier}}",
         "refId": "A"
        }
       ],
       "title": "Oldest order that is not paused",
       "transparent": false,
       "type": "timeseries"
      },
      {
       "datasource": {
        "type": "prometheus",
        "uid": "${metrics}"
       },
       "fieldConfig": {
        "defaults": {
         "custom": {},
         "min": 0,
         "unit": "s"
        },
        "overrides": []
       },
       "gridPos": {
        "h": 8,
        "w": 8,
        "x": 8,
        "y": 9
       },
       "options": {
        "legend": {
         "calcs": [],
         "displayMode": "list",
         "placement": "bottom",
         "showLegend": true
        },
        "tooltip": {
         "mode": "single",
         "sort": "asc"
        }
       },
       "repeatDirection": "h",
       "targets": [
        {
         "expr": "histogram_quantile(0.5, sum by (task, tier, le) (rate(fairlane_order_wait_seconds_bucket{namespace=~\"$namespace\",task=~\"$task\"}[$__rate_interval])))",
         "legendFormat": "{{task}}.{{tier}} median",
         "refId": "A"
        },
        {
         "expr": "histogram_quantile(0.95, sum by (task, tier, le) (rate(fairlane_order_wait_seconds_bucket{namespace=~\"$namespace\",task=~\"$task\"}[$__rate_interval])))",
         "legendFormat": "{{task}}.{{tier}} 95%",
         "refId": "B"
        }
       ],
       "title": "An order's wait to start",
       "transparent": false,
       "type": "timeseries"
      },
      {
       "datasource": {
        "type": "prometheus",
        "uid": "${metrics}"
       },
       "fieldConfig": {
        "defaults": {
         "custom": {},
         "min": 0,
         "unit": "s"
        },
        "overrides": []
       },
       "gridPos": {
        "h": 8,
        "w": 8,
        "x": 16,
        "y": 9
       },
       "options": {
        "legend": {
         "calcs": [],
         "displayMode": "list",
         "placement": "bottom",
         "showLegend": true
        },
        "tooltip": {
         "mode": "single",
         "sort": "asc"
        }
       },
       "repeatDirection": "h",
       "targets": [
        {
         "expr": "histogram_quantile(0.5, sum by (task, tier, le) (rate(fairlane_item_seconds_bucket{namespace=~\"$namespace\",task=~\"$task\"}[$__rate_interval])))",
         "legendFormat": "{{task}}.{{tier}} median",
         "refId": "A"
        },
        {
         "expr": "histogram_quantile(0.95, sum by (task, tier, le) (rate(fairlane_item_seconds_bucket{namespace=~\"$namespace\",task=~\"$task\"}[$__rate_interval])))",
         "legendFormat": "{{task}}.{{tier}} 95%",
         "refId": "B"
        }
       ],
       "title": "An item's run time",
       "transparent": false,
       "type": "timeseries"
      },
      {
       "collapsed": false,
       "gridPos": {
        "h": 1,
        "w": 24,
        "x": 0,
        "y": 17
       },
       "id": 0,
       "panels": [],
       "title": "Failures",
       "type": "row"
      },
      {
       "datasource": {
        "type": "prometheus",
        "uid": "${metrics}"
       },
       "fieldConfig": {
        "defaults": {
         "custom": {},
         "min": 0,
         "unit": "percentunit"
        },
        "overrides": []
       },
       "gridPos": {
        "h": 8,
        "w": 8,
        "x": 0,
        "y": 18
       },
       "options": {
        "legend": {
         "calcs": [],
         "displayMode": "list",
         "placement": "bottom",
         "showLegend": true
        },
        "tooltip": {
         "mode": "single",
         "sort": "asc"
        }
       },
       "repeatDirection": "h",
       "targets": [
        {
         "expr": "sum by (task) (rate(fairlane_attempts_total{namespace=~\"$namespace\",task=~\"$task\",outcome=\"failed\"}[$__rate_interval])) / sum by (task) (rate(fairlane_attempts_total{namespace=~\"$namespace\",task=~\"$task\",outcome!=\"deferred\"}[$__rate_interval]))",
         "legendFormat": "{{task}}",
         "refId": "A"
        }
       ],
       "title": "Attempts that fail",
       "transparent": false,
       "type": "timeseries"
      },
      {
       "datasource": {
        "type": "prometheus",
        "uid": "${metrics}"
       },
       "fieldConfig": {
        "defaults": {
         "custom": {},
         "min": 0,
         "unit": "ops"
        },
        "overrides": []
       },
       "gridPos": {
        "h": 8,
        "w": 8,
        "x": 8,
        "y": 18
       },
       "options": {
        "legend": {
         "calcs": [],
         "displayMode": "list",
         "placement": "bottom",
         "showLegend": true
        },
        "tooltip": {
         "mode": "single",
         "sort": "asc"
        }
       },
       "repeatDirection": "h",
       "targets": [
        {
         "expr": "sum by (cause) (rate(fairlane_batches_total{namespace=~\"$namespace\",task=~\"$task\"}[$__rate_interval]))",
         "legendFormat": "{{cause}}",
         "refId": "A"
        }
       ],
       "title": "Batches, by cause",
       "transparent": false,
       "type": "timeseries"
      },
      {
       "datasource": {
        "type": "prometheus",
        "uid": "${metrics}"
       },
       "fieldConfig": {
        "defaults": {
         "custom": {},
         "min": 0,
         "unit": "bool_yes_no"
        },
        "overrides": []
       },
       "gridPos": {
        "h": 8,
        "w": 8,
        "x": 16,
        "y": 18
       },
       "options": {
        "legend": {
         "calcs": [],
         "displayMode": "list",
         "placement": "bottom",
         "showLegend": true
        },
        "tooltip": {
         "mode": "single",
         "sort": "asc"
        }
       },
       "repeatDirection": "h",
       "targets": [
        {
         "expr": "max by (task) (fairlane_paused{namespace=~\"$namespace\",task=~\"$task\"})",
         "legendFormat": "{{task}}",
         "refId": "A"
        }
       ],
       "title": "Paused",
       "transparent": false,
       "type": "timeseries"
      },
      {
       "collapsed": false,
       "gridPos": {
        "h": 1,
        "w": 24,
        "x": 0,
        "y": 26
       },
       "id": 0,
       "panels": [],
       "title": "Fleet",
       "type": "row"
      },
      {
       "datasource": {
        "type": "prometheus",
        "uid": "${metrics}"
       },
       "fieldConfig": {
        "defaults": {
         "custom": {},
         "min": 0,
         "unit": "short"
        },
        "overrides": []
       },
       "gridPos": {
        "h": 8,
        "w": 8,
        "x": 0,
        "y": 27
       },
       "options": {
        "legend": {
         "calcs": [],
         "displayMode": "list",
         "placement": "bottom",
         "showLegend": true
        },
        "tooltip": {
         "mode": "single",
         "sort": "asc"
        }
       },
       "repeatDirection": "h",
       "targets": [
        {
         "expr": "max by (pool) (fairlane_workers_needed{namespace=~\"$namespace\"})",
         "legendFormat": "{{pool}} needed",
         "refId": "A"
        },
        {
         "expr": "max by (pool) (fairlane_workers_busy{namespace=~\"$namespace\"})",
         "legendFormat": "{{pool}} busy",
         "refId": "B"
        }
       ],
       "title": "Workers",
       "transparent": false,
       "type": "timeseries"
      },
      {
       "datasource": {
        "type": "prometheus",
        "uid": "${metrics}"
       },
       "fieldConfig": {
        "defaults": {
         "custom": {},
         "min": 0,
         "unit": "short"
        },
        "overrides": []
       },
       "gridPos": {
        "h": 8,
        "w": 8,
        "x": 8,
        "y": 27
       },
       "options": {
        "legend": {
         "calcs": [],
         "displayMode": "list",
         "placement": "bottom",
         "showLegend": true
        },
        "tooltip": {
         "mode": "single",
         "sort": "asc"
        }
       },
       "repeatDirection": "h",
       "targets": [
        {
         "expr": "sum(fairlane_slots{namespace=~\"$namespace\"})",
         "legendFormat": "all",
         "refId": "A"
        },
        {
         "expr": "sum(fairlane_slots_busy{namespace=~\"$namespace\"})",
         "legendFormat": "busy",
         "refId": "B"
        }
       ],
       "title": "Slots",
       "transparent": false,
       "type": "timeseries"
      },
      {
       "datasource": {
        "type": "prometheus",
        "uid": "${metrics}"
       },
       "fieldConfig": {
        "defaults": {
         "custom": {},
         "min": 0,
         "unit": "s"
        },
        "overrides": []
       },
       "gridPos": {
        "h": 8,
        "w": 8,
        "x": 16,
        "y": 27
       },
       "options": {
        "legend": {
         "calcs": [],
         "displayMode": "list",
         "placement": "bottom",
         "showLegend": true
        },
        "tooltip": {
         "mode": "single",
         "sort": "asc"
        }
       },
       "repeatDirection": "h",
       "targets": [
        {
         "expr": "min(fairlane_scheduler_silence_seconds{namespace=~\"$namespace\"})",
         "legendFormat": "silence",
         "refId": "A"
        }
       ],
       "title": "Since a scheduler was heard",
       "transparent": false,
       "type": "timeseries"
      },
      {
       "collapsed": false,
       "gridPos": {
        "h": 1,
        "w": 24,
        "x": 0,
        "y": 35
       },
       "id": 0,
       "panels": [],
       "title": "Traces",
       "type": "row"
      },
      {
       "datasource": {
        "type": "tempo",
        "uid": "${traces}"
       },
       "fieldConfig": {
        "defaults": {
         "custom": {
          "align": "auto",
          "inspect": false
         }
        },
        "overrides": []
       },
       "gridPos": {
        "h": 10,
        "w": 8,
        "x": 0,
        "y": 36
       },
       "options": {
        "cellHeight": "sm",
        "footer": {
         "countRows": false,
         "reducer": [],
         "show": false
        },
        "frameIndex": 0,
        "showHeader": true,
        "showTypeIcons": false
       },
       "repeatDirection": "h",
       "targets": [
        {
         "filters": [],
         "limit": 20,
         "query": "{ span.fairlane.task =~ \"$task\" }",
         "queryType": "traceql",
         "refId": "A",
         "tableType": "traces"
        }
       ],
       "title": "Orders",
       "transparent": false,
       "type": "table"
      },
      {
       "datasource": {
        "type": "tempo",
        "uid": "${traces}"
       },
       "fieldConfig": {
        "defaults": {
         "custom": {
          "align": "auto",
          "inspect": false
         }
        },
        "overrides": []
       },
       "gridPos": {
        "h": 10,
        "w": 8,
        "x": 8,
        "y": 36
       },
       "options": {
        "cellHeight": "sm",
        "footer": {
         "countRows": false,
         "reducer": [],
         "show": false
        },
        "frameIndex": 0,
        "showHeader": true,
        "showTypeIcons": false
       },
       "repeatDirection": "h",
       "targets": [
        {
         "filters": [],
         "limit": 20,
         "query": "{ span.fairlane.order.id != \"\" && status = error }",
         "queryType": "traceql",
         "refId": "A",
         "tableType": "traces"
        }
       ],
       "title": "With failures",
       "transparent": false,
       "type": "table"
      },
      {
       "datasource": {
        "type": "tempo",
        "uid": "${traces}"
       },
       "fieldConfig": {
        "defaults": {
         "custom": {
          "align": "auto",
          "inspect": false
         }
        },
        "overrides": []
       },
       "gridPos": {
        "h": 10,
        "w": 8,
        "x": 16,
        "y": 36
       },
       "options": {
        "cellHeight": "sm",
        "footer": {
         "countRows": false,
         "reducer": [],
         "show": false
        },
        "frameIndex": 0,
        "showHeader": true,
        "showTypeIcons": false
       },
       "repeatDirection": "h",
       "targets": [
        {
         "filters": [],
         "limit": 20,
         "query": "{ span.fairlane.order.id = \"$order\" }",
         "queryType": "traceql",
         "refId": "A",
         "tableType": "traces"
        }
       ],
       "title": "Of the order named above",
       "transparent": false,
       "type": "table"
      }
     ],
     "refresh": "10s",
     "schemaVersion": 42,
     "tags": [
      "fairlane"
     ],
     "templating": {
      "list": [
       {
        "allowCustomValue": true,
        "auto": false,
        "auto_count": 30,
        "auto_min": "10s",
        "includeAll": false,
        "multi": false,
        "name": "metrics",
        "query": "prometheus",
        "skipUrlSync": false,
        "type": "datasource"
       },
       {
        "allowCustomValue": true,
        "auto": false,
        "auto_count": 30,
        "auto_min": "10s",
        "includeAll": false,
        "multi": false,
        "name": "traces",
        "query": "tempo",
        "skipUrlSync": false,
        "type": "datasource"
       },
       {
        "allValue": ".*",
        "allowCustomValue": true,
        "auto": false,
        "auto_count": 30,
        "auto_min": "10s",
        "datasource": {
         "type": "prometheus",
         "uid": "${metrics}"
        },
        "includeAll": true,
        "multi": false,
        "name": "namespace",
        "query": "label_values(fairlane_weight, namespace)",
        "refresh": 2,
        "skipUrlSync": false,
        "type": "query"
       },
       {
        "allValue": ".*",
        "allowCustomValue": true,
        "auto": false,
        "auto_count": 30,
        "auto_min": "10s",
        "datasource": {
         "type": "prometheus",
         "uid": "${metrics}"
        },
        "includeAll": true,
        "multi": false,
        "name": "task",
        "query": "label_values(fairlane_weight, task)",
        "refresh": 2,
        "skipUrlSync": false,
        "type": "query"
       },
       {
        "allowCustomValue": true,
        "auto": false,
        "auto_count": 30,
        "auto_min": "10s",
        "includeAll": false,
        "multi": false,
        "name": "order",
        "query": "",
        "skipUrlSync": false,
        "type": "textbox"
       }
      ]
     },
     "time": {
      "from": "now-30m",
      "to": "now"
     },
     "timezone": "browser",
     "title": "Fairlane",
     "uid": "fairlane"
    }

package main

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

// measureStorage registers the metrics of damaged parts and, under `up`, of the disk.
func (n *node) measureStorage() {
	gauge := func(name, help string, value func() float64) {
		promauto.With(n.metrics).NewGaugeFunc(prometheus.GaugeOpts{Name: name, Help: help}, value)
	}
	gauge("tracefold_damaged_parts", "Parts that ClickHouse has set aside as broken.",
		func() float64 { return float64(n.probes.DamagedParts()) })
	if n.reserve == nil {
		return
	}
	gauge("tracefold_disk_free_bytes", "Free space on the disk of the data directory.",
		func() float64 { return float64(n.reserve.Free()) })
	gauge("tracefold_disk_reserve_bytes", "Free space below which new events are refused.",
		func() float64 { return float64(n.reserve.Bytes) })
}

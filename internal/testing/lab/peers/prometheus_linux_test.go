package peers

import (
	"bytes"
	"os/exec"
	"testing"
	"time"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/joblock/joblock/internal/testing/testkit"
)

func TestPrometheusReadsTheMetrics(t *testing.T) {
	t.Setenv("JOBLOCK_DIR", testkit.Dir(t))
	joblock := testkit.Build(t, "github.com/joblock/joblock/cmd/joblock")
	expect := func(want int, args ...string) {
		code, out := testkit.Run(t, exec.Command(joblock, args...))
		require.Equal(t, want, code, out)
	}
	good := []string{"plain", `quote " and \ and \n`, "two\nlines", "ночной отчёт", "a\tb\r\x1b}", `ends in \`}
	for _, name := range good {
		expect(0, "run", name, "true")
	}
	expect(1, "run", "bad", "false")
	expect(1, "run", "bad", "sh", "-c", "sleep 0.1; false")
	expect(0, "freeze", "bad")
	testkit.Start(t, exec.Command(joblock, "run", "live", "sh", "-c", "echo running; cat")).Expect("running")
	expect(0, "run", "live", "true")

	parser := expfmt.NewTextParser(model.LegacyValidation)
	families, err := parser.TextToMetricFamilies(bytes.NewReader(testkit.Must(exec.Command(joblock, "metrics").Output())))
	require.NoError(t, err)
	values := map[string]map[string]float64{}
	for metric, family := range families {
		assert.NotEmpty(t, family.GetHelp(), metric)
		values[metric] = map[string]float64{}
		for _, sample := range family.GetMetric() {
			values[metric][sample.GetLabel()[0].GetValue()] = sample.GetGauge().GetValue() + sample.GetCounter().GetValue()
		}
		assert.Len(t, values[metric], len(good)+2, metric)
	}

	now := float64(time.Now().Unix())
	for _, name := range good {
		assert.InDelta(t, now, values["joblock_last_success_timestamp_seconds"][name], 60, name)
	}
	assert.Zero(t, values["joblock_last_success_timestamp_seconds"]["bad"])
	assert.EqualValues(t, 2, values["joblock_consecutive_failures"]["bad"])
	assert.GreaterOrEqual(t, values["joblock_last_duration_seconds"]["bad"], 0.1)
	assert.EqualValues(t, 1, values["joblock_frozen"]["bad"])
	assert.EqualValues(t, 1, values["joblock_skips_total"]["live"])
	assert.InDelta(t, now, values["joblock_running_since_timestamp_seconds"]["live"], 60)
}

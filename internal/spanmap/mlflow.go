package spanmap

// mlflow is MLflow Tracing.
var mlflow = convention{
	io:       []family{{120, pair("mlflow.spanInputs", "mlflow.spanOutputs")}},
	consumed: []string{"mlflow.spanInputs", "mlflow.spanOutputs"},
}

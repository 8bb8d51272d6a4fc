# Tables to figures, and both to the report.

draw_figures = wire(summaries.draw_figures)


rule draw_figures:
    input:
        unpack(draw_figures.inputs),
    output:
        out=report(
            directory("results/figures/{stage}"),
            patterns=["{figure}.png"],
            caption="captions/figure.rst",
            category="{stage}",
        ),
    log:
        "logs/figures/{stage}.log",
    wildcard_constraints:
        stage="|".join(summaries.TABLES),
    localrule: True
    conda:
        "../envs/senselens.yaml"
    threads: draw_figures.threads
    resources:
        **draw_figures.resources,
    params:
        **draw_figures.params,
    shell:
        STEP


write_report = wire(summaries.write_report)


rule write_report:
    input:
        unpack(write_report.inputs),
    output:
        out=report("results/report.html", caption="captions/report.rst", category="report"),
        summary="results/summary.txt",
        exports=directory("results/exports"),
    log:
        "logs/report.log",
    localrule: True
    conda:
        "../envs/senselens.yaml"
    threads: write_report.threads
    resources:
        **write_report.resources,
    params:
        **write_report.params,
    shell:
        STEP

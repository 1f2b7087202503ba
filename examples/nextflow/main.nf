// The gate as a step of a workflow: every mapping gets its report, and only one that passes goes on.
// In the folder from `mapqc-gate demo`: nextflow run PATH/TO/main.nf

params.queries = 'submissions/*.h5ad'
params.reference = 'reference.h5ad'
// Flags stand in for a manifest, since Nextflow stages files as links and a manifest may not lead out of its folder.
params.flags = '--embedding X_emb --embedding-before X_before --sample sample --dataset dataset --condition condition --control healthy'

process MAPQC_GATE {
    tag "${query.baseName}"
    cpus 2
    publishDir path: { "mapqc-results/${query.baseName}" }, pattern: 'result', mode: 'copy'

    input:
    path query
    path reference

    output:
    path 'result', emit: result
    tuple path(query), path('passed'), emit: passed, optional: true

    // Exit codes 1 to 3 are verdicts, which must not stop the workflow. Wrong usage also exits 2, but leaves no result.
    script:
    """
    status=0
    mapqc-gate check ${query} --reference ${reference} ${params.flags} \\
        --out result --threads ${task.cpus} --quiet || status=\$?
    if [ \$status -gt 3 ] || [ ! -f result/result.json ]; then exit \$status; fi
    if [ \$status -eq 0 ]; then touch passed; fi
    """
}

workflow {
    MAPQC_GATE(channel.fromPath(params.queries, checkIfExists: true), file(params.reference, checkIfExists: true))
    MAPQC_GATE.out.passed.view { query, _flag -> "passed: ${query.name}" }
}

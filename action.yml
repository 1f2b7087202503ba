name: mapqc-gate
description: Give each single-cell reference mapping in a pull request its verdict, as a commit status and a comment.
branding:
  icon: check-circle
  color: blue

inputs:
  policy:
    description: The policy file, from the top of the repository. It is read from the base commit.
    default: mapqc-policy.yaml
  submissions:
    description: The folder that holds the *.mapqc.yaml files, at any depth.
    default: .
  fail-on:
    description: The verdicts that fail the step, or `never`. A failure of the tool always fails it.
    default: under-integrated, over-integrated, invalid, inconclusive
  pdf:
    description: Also write each report as a PDF.
    default: "false"
  publish:
    description: Set commit statuses and keep a comment on the pull request.
    default: "true"
  mode:
    description: >-
      `check` judges the submissions. `publish` only posts the results that another job or run uploaded. `select`
      judges nothing, and removes from the checkout the manifests that need no verdict.
    default: check
  part:
    description: In a job matrix, this job's share of the submissions, such as `2/4`.
    default: 1/1
  conclusion:
    description: With `mode` set to `publish`, how the job or run that checked the submissions ended.
    default: ${{ github.event.workflow_run.conclusion }}
  name:
    description: Names the statuses, the comment and the artifact. Give each gate in one repository its own.
    default: mapqc-gate
  token:
    description: The token for fetching the base commit and for publishing.
    default: ${{ github.token }}
  comment-author:
    description: The account that the token writes comments as.
    default: github-actions[bot]

outputs:
  verdict:
    description: The verdict with the highest exit code; `none` if nothing needed one; `error` if the tool failed.
    value: ${{ steps.gate.outputs.verdict || 'error' }}
  verdicts:
    description: A JSON object with the verdict of each submission, by the name of its result folder.
    value: ${{ steps.gate.outputs.verdicts }}
  result-path:
    description: The folder with a subfolder for each submission, which holds result.json and the reports.
    value: ${{ steps.gate.outputs.result-path }}
  policy-path:
    description: The base commit's policy, outside the checkout, with the files that it names.
    value: ${{ steps.plan.outputs.policy-path }}

# No step may load code or settings from the workspace, which holds the pull request: hence -I and --no-config.
runs:
  using: composite
  steps:
    - id: python
      uses: actions/setup-python@5fda3b95a4ea91299a34e894583c3862153e4b97 # v7.0.0
      with:
        python-version: "3.13"
        update-environment: false

    # The workflow's environment is left alone above, so each step below is told where Python's shared library is.
    - id: setup
      name: Name the folders
      shell: bash
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
      run: |
        folder=$(mktemp -d "$RUNNER_TEMP/mapqc-gate.XXXXXX")
        {
          echo "folder=$folder"
          echo "venv=$folder/venv"
          echo "libraries=${PYTHON%/*/*}/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"
        } >> "$GITHUB_OUTPUT"

    # Never from the Actions cache, which an earlier commit of the pull request could have written.
    - id: install
      name: Install mapqc-gate
      shell: bash
      working-directory: ${{ github.action_path }}
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
        VENV: ${{ steps.setup.outputs.venv }}
        LD_LIBRARY_PATH: ${{ steps.setup.outputs.libraries }}
        PINS: mapqc_gate/github/requirements.txt
      run: |
        install() { "$VENV/bin/uv" pip install --quiet --no-config --no-cache --no-deps --python "$VENV" "$@"; }
        "$PYTHON" -I -m venv --without-pip "$VENV"
        "$PYTHON" -I -m pip --python "$VENV" install --quiet --constraint "$PINS" uv
        install --requirements "$PINS"
        install --no-build-isolation .

    - id: plan
      name: Find the submissions
      if: inputs.mode != 'publish'
      shell: bash
      env:
        VENV: ${{ steps.setup.outputs.venv }}
        LD_LIBRARY_PATH: ${{ steps.setup.outputs.libraries }}
        MAPQC_MODE: ${{ inputs.mode }}
        MAPQC_POLICY: ${{ inputs.policy }}
        MAPQC_SUBMISSIONS: ${{ inputs.submissions }}
        MAPQC_PART: ${{ inputs.part }}
        MAPQC_TOKEN: ${{ inputs.token }}
        MAPQC_FOLDER: ${{ steps.setup.outputs.folder }}
      run: '"$VENV/bin/python" -I -m mapqc_gate.github plan'

    # `plan` gives a path only on the default branch, whose cache no pull request can write.
    - id: reference
      if: steps.plan.outputs.reference-path != ''
      uses: actions/cache/restore@55cc8345863c7cc4c66a329aec7e433d2d1c52a9 # v6.1.0
      with:
        path: ${{ steps.plan.outputs.reference-path }}
        key: mapqc-gate-reference-${{ steps.plan.outputs.reference-sha256 }}

    - id: download
      if: inputs.mode == 'publish'
      uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
      with:
        pattern: ${{ inputs.name }}.results.*
        path: ${{ steps.setup.outputs.folder }}/results
        run-id: ${{ github.event.workflow_run.id || github.run_id }}
        github-token: ${{ inputs.token }}

    - id: gate
      name: Give the verdicts
      shell: bash
      env:
        VENV: ${{ steps.setup.outputs.venv }}
        LD_LIBRARY_PATH: ${{ steps.setup.outputs.libraries }}
        MAPQC_MODE: ${{ inputs.mode }}
        MAPQC_NAME: ${{ inputs.name }}
        MAPQC_PART: ${{ inputs.part }}
        MAPQC_FAIL_ON: ${{ inputs.fail-on }}
        MAPQC_PDF: ${{ inputs.pdf }}
        MAPQC_PUBLISH: ${{ inputs.publish }}
        MAPQC_CONCLUSION: ${{ inputs.conclusion }}
        MAPQC_COMMENT_AUTHOR: ${{ inputs.comment-author }}
        MAPQC_TOKEN: ${{ inputs.token }}
        MAPQC_FOLDER: ${{ steps.setup.outputs.folder }}
      run: '"$VENV/bin/python" -I -m mapqc_gate.github gate'

    # A rejection fails the step above, and is when the reports are needed most.
    - id: upload
      if: ${{ !cancelled() && steps.plan.outputs.count > 0 }}
      uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
      with:
        name: ${{ inputs.name }}.results.${{ steps.plan.outputs.part }}
        path: ${{ steps.setup.outputs.folder }}/results
        overwrite: true

    - id: save-reference
      if: ${{ !cancelled() && steps.reference.outcome == 'success' && steps.reference.outputs.cache-hit != 'true' }}
      uses: actions/cache/save@55cc8345863c7cc4c66a329aec7e433d2d1c52a9 # v6.1.0
      with:
        path: ${{ steps.plan.outputs.reference-path }}
        key: ${{ steps.reference.outputs.cache-primary-key }}

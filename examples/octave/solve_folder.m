function solve_folder(problems, solutions)
  % Solve each RowLasso .mat file in one folder, and save the answer under the same name in another.
  %
  %   cvxtopo corpus problems --problem RowLasso --format mat
  %   octave --path examples/octave --eval "solve_folder('problems', 'solutions')"
  %   cvxtopo check problems solutions
  if ~isfolder(solutions)
    mkdir(solutions);
  end
  for file = dir(fullfile(problems, 'RowLasso-*.mat'))'
    target = fullfile(solutions, file.name);
    if isfile(target) && ~isempty(who('-file', target, 'W'))
      error('%s holds a problem; choose another folder for the solutions', target);
    end
    p = load(fullfile(problems, file.name));
    h = row_lasso(p.W, p.fixed_mask, p.fixed_values, p.lam);
    save('-v7', target, 'h');
  end
end
